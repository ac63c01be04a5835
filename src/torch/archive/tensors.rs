//! Saved tensors: views of a storage, with an offset and strides.

use bytes::Bytes;

use super::{Item, Pickle};
use crate::allowance::Allowance;
use crate::graph::{DType, Tensor};
use crate::torch::machine::Layout;

#[derive(Clone)]
pub struct Saved {
    pub tensor: Tensor,
    pub layout: Layout,
    /// Tensors with the same key share memory.
    pub storage: String,
}

/// Offset and strides count elements.
pub struct View {
    pub dtype: DType,
    pub key: String,
    pub offset: usize,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
}

/// By the name of its storage class, or of its type in `model.json`.
pub fn dtype(name: &str) -> Option<DType> {
    Some(match name {
        "Bool" | "BOOL" => DType::Bool,
        "Byte" | "UINT8" => DType::U8,
        "Char" | "INT8" => DType::I8,
        "Short" | "INT16" => DType::I16,
        "Int" | "INT32" => DType::I32,
        "Long" | "INT64" => DType::I64,
        "Half" | "FLOAT16" => DType::F16,
        "BFloat16" => DType::BF16,
        "Float" | "FLOAT" => DType::F32,
        "Double" | "DOUBLE" => DType::F64,
        _ => return None,
    })
}

/// Replaces the calls that rebuild tensors, from the item `start` on.
pub fn resolve(
    pickle: &mut Pickle,
    start: usize,
    load: &dyn Fn(&View) -> Result<Saved, String>,
) -> Result<(), String> {
    for id in start..pickle.items.len() {
        if let Some(view) = describe(pickle, id) {
            let saved = load(&view)?;
            pickle.items[id] = Item::Tensor(Saved { storage: format!("{start}/{}", view.key), ..saved });
        }
    }
    Ok(())
}

/// `None` for any other item, and for a quantized, sparse or complex tensor.
pub fn describe(pickle: &Pickle, id: usize) -> Option<View> {
    let Item::Call { callee, arguments, .. } = &pickle.items[id] else { return None };
    let &[storage, offset, shape, strides, ..] = &arguments[..] else { return None };
    let (Item::Persistent(storage), "torch._utils._rebuild_tensor_v2") =
        (&pickle.items[storage], callee.as_str())
    else {
        return None;
    };
    // The device comes next, and does not affect the bytes.
    let &[_, class, key, ..] = pickle.tuple(*storage)? else { return None };
    let sizes = |id| pickle.tuple(id)?.iter().map(|&size| pickle.size(size)).collect::<Option<_>>();
    Some(View {
        dtype: dtype(pickle.text(class)?.rsplit('.').next()?.strip_suffix("Storage")?)?,
        key: pickle.text(key)?.into(),
        offset: pickle.size(offset)?,
        shape: sizes(shape)?,
        strides: sizes(strides)?,
    })
}

impl View {
    /// The same memory as real numbers, where this view counts complex ones.
    pub fn of_pairs(self) -> Self {
        let strides = self.strides.iter().map(|stride| stride.saturating_mul(2)).chain([1]).collect();
        Self {
            offset: self.offset.saturating_mul(2),
            shape: [&self.shape[..], &[2]].concat(),
            strides,
            ..self
        }
    }

    /// Only a tensor that is not contiguous is copied.
    pub fn load(&self, storage: &Bytes, copies: &Allowance) -> Result<Saved, String> {
        if !self.is_contiguous() {
            copies.spend(self.length().unwrap_or(usize::MAX))?;
        }
        let tensor = self.data(storage).and_then(|data| Tensor::new(self.dtype, self.shape.clone(), data));
        let tensor = tensor.ok_or_else(|| {
            format!(
                "a tensor of {:?} does not fit the {} bytes of its storage `{}`",
                self.shape,
                storage.len(),
                self.key
            )
        })?;
        let layout = match self.is_contiguous() {
            true if self.strides.iter().rev().is_sorted() => Layout::Contiguous,
            true => Layout::Reordered,
            false => Layout::Strided,
        };
        Ok(Saved { tensor, layout, storage: self.key.clone() })
    }

    fn length(&self) -> Option<usize> {
        self.dtype.bytes_for(Tensor::count(&self.shape)?)
    }

    fn data(&self, storage: &Bytes) -> Option<Bytes> {
        let (width, length) = (self.dtype.bits() / 8, self.length()?);
        if length == 0 {
            return Some(Bytes::new());
        }
        let rest = storage
            .get(self.offset.checked_mul(width)?..)
            .filter(|_| self.shape.len() == self.strides.len())?;
        if self.is_contiguous() {
            return Some(storage.slice_ref(rest.get(..length)?));
        }
        let strides = self
            .strides
            .iter()
            .map(|stride| stride.checked_mul(width))
            .chain([Some(1)])
            .collect::<Option<Vec<_>>>()?;
        let layout = ndarray::ShapeBuilder::strides(
            ndarray::IxDyn(&[&self.shape[..], &[width]].concat()),
            ndarray::IxDyn(&strides),
        );
        let view = ndarray::ArrayView::from_shape(layout, rest).ok()?;
        Some(view.as_standard_layout().into_owned().into_raw_vec_and_offset().0.into())
    }

    fn is_contiguous(&self) -> bool {
        let mut axes = self.shape.iter().zip(&self.strides).rev().filter(|(size, _)| **size != 1);
        axes.try_fold(1usize, |inner, (&size, &stride)| inner.checked_mul(size).filter(|_| stride == inner))
            .is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(offset: usize, shape: [usize; 2], strides: [usize; 2]) -> Option<Vec<i128>> {
        let storage = Tensor::from_ints(DType::I16, vec![8], 0..8);
        let view =
            View { dtype: DType::I16, key: "0".into(), offset, shape: shape.into(), strides: strides.into() };
        Some(view.load(storage.data(), &Allowance::new("", 64)).ok()?.tensor.ints()?.collect())
    }

    #[test]
    fn offsets_and_strides_choose_the_elements() {
        assert_eq!(load(2, [2, 2], [2, 1]), Some(vec![2, 3, 4, 5]));
        assert_eq!(load(1, [2, 2], [1, 4]), Some(vec![1, 5, 2, 6]));
        assert_eq!(load(7, [2, 1], [0, 9]), Some(vec![7, 7]));
    }

    #[test]
    fn a_view_past_its_storage_or_of_any_size_is_refused() {
        assert_eq!(
            [load(5, [2, 2], [2, 1]), load(3, [2, 2], [1, 4]), load(0, [1 << 30, 1 << 20], [0, 0])],
            [None, None, None]
        );
    }
}
