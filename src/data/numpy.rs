//! `.npy` files and `.npz` archives of numeric arrays.

use std::io::{self, Cursor, Read, Write};
use std::path::Path;

use bytes::Bytes;
use npyz::{Endianness, NpyHeader, Order, TypeChar};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::Sample;
use crate::diagnostic::{Code, Error, Result};
use crate::graph::{DType, Tensor};
use crate::mapped::MappedFile;

#[rustfmt::skip]
const KINDS: [(TypeChar, &[DType]); 4] = [
    (TypeChar::Bool, &[DType::Bool]),
    (TypeChar::Int, &[DType::I8, DType::I16, DType::I32, DType::I64]),
    (TypeChar::Uint, &[DType::U8, DType::U16, DType::U32, DType::U64]),
    (TypeChar::Float, &[DType::F16, DType::F32, DType::F64]),
];

pub fn read_npz(path: &Path) -> Result<Sample> {
    read(&MappedFile::open(path).map_err(|cause| unreadable(path, &cause))?)
}

/// The one array of a `.npy` file has the empty name.
pub fn read(file: &MappedFile) -> Result<Sample> {
    let arrays = match file.bytes.starts_with(b"\x93NUMPY") {
        true => read_array(&mut &file.bytes[..], Some(file.bytes.clone()))
            .map(|array| vec![(String::new(), array)]),
        false => unpack(&file.bytes),
    };
    arrays.map_err(|cause| unreadable(&file.path, &cause))
}

fn unreadable(path: &Path, cause: &io::Error) -> Error {
    Error::refused(Code::UnreadableFile, format!("cannot read `{}` as .npz or .npy: {cause}", path.display()))
        .hint("save it with numpy.savez, with one array for each input, under the input's name")
}

pub fn write_npz(sample: &Sample) -> Result<Bytes> {
    let pack = || {
        let mut archive = ZipWriter::new(Cursor::new(vec![]));
        for (name, tensor) in sample {
            let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
            archive.start_file(format!("{name}.npy"), options.large_file(true))?;
            write_array(tensor, &mut archive)?;
        }
        io::Result::Ok(archive.finish()?.into_inner().into())
    };
    pack().map_err(Error::output)
}

fn unpack(bytes: &Bytes) -> io::Result<Sample> {
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    let member = |index| {
        let mut member = archive.by_index(index)?;
        let name = String::from_utf8_lossy(member.name_raw()).into_owned();
        let start = member.data_start().filter(|_| member.compression() == CompressionMethod::Stored);
        let plain =
            start.and_then(|start| bytes.get(start as usize..)?.get(..member.compressed_size() as usize));
        let array = read_array(&mut member, plain.map(|plain| bytes.slice_ref(plain)))
            .map_err(|cause| io::Error::other(format!("`{name}`: {cause}")))?;
        Ok((name.strip_suffix(".npy").unwrap_or(&name).to_owned(), array))
    };
    (0..ZipArchive::new(Cursor::new(bytes))?.len()).map(member).collect()
}

/// `plain` has all that the reader gives, if it lies so in a file. The array is then a view of that, however large.
fn read_array(reader: &mut impl Read, plain: Option<Bytes>) -> io::Result<Tensor> {
    let header = NpyHeader::from_reader(&mut *reader)?;
    let unsupported =
        || io::Error::other(format!("its type {} is not a plain number", header.dtype().descr()));
    let npyz::DType::Plain(descriptor) = header.dtype() else { return Err(unsupported()) };
    let candidates =
        KINDS.iter().filter(|(kind, _)| *kind == descriptor.type_char()).flat_map(|(_, dtypes)| *dtypes);
    let mut sized = candidates.copied().filter(|dtype| dtype.bits() as u64 == 8 * descriptor.size_field());
    let dtype = sized.next().ok_or_else(unsupported)?;

    let (shape, width): (Vec<_>, _) =
        (header.shape().iter().map(|&size| size as usize).collect(), dtype.bits() / 8);
    let mut data = match plain {
        // Reading to the end is what checks an archive's sums.
        Some(plain) => plain.slice(plain.len() - io::copy(reader, &mut io::sink())? as usize..),
        None => {
            // One byte more than the shape takes shows a mismatch, however far a zip would go on expanding.
            let (mut data, length) = (vec![], Tensor::count(&shape).and_then(|count| dtype.bytes_for(count)));
            reader.take((length.unwrap_or(0) as u64).saturating_add(1)).read_to_end(&mut data)?;
            data.into()
        }
    };
    if descriptor.endianness() == Endianness::Big {
        data = data.chunks(width).flat_map(|element| element.iter().rev().copied()).collect();
    }
    if header.order() == Order::Fortran {
        data = row_major(&data, &shape, width).unwrap_or_default().into();
    }
    Tensor::new(dtype, shape, data).ok_or_else(|| io::Error::other("its data does not match its shape"))
}

/// NumPy saves a transposed array as it lies in memory.
fn row_major(data: &[u8], shape: &[usize], width: usize) -> Option<Vec<u8>> {
    let stored: Vec<_> = shape.iter().rev().copied().chain([width]).collect();
    let axes: Vec<_> = (0..shape.len()).rev().chain([shape.len()]).collect();
    Some(ndarray::ArrayViewD::from_shape(stored, data).ok()?.permuted_axes(axes).iter().copied().collect())
}

fn write_array(tensor: &Tensor, writer: &mut impl Write) -> io::Result<()> {
    const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
    let tensor = if tensor.dtype() == DType::BF16 { &tensor.converted(DType::F32) } else { tensor };
    let (kind, _) = KINDS
        .iter()
        .find(|(_, dtypes)| dtypes.contains(&tensor.dtype()))
        .ok_or_else(|| io::Error::other(format!("NumPy has no {}", tensor.dtype())))?;
    let sizes: String = tensor.shape().iter().map(|size| format!("{size}, ")).collect();
    let width = tensor.dtype().bits() / 8;
    let header = format!("{{'descr': '<{kind}{width}', 'fortran_order': False, 'shape': ({sizes})}}");
    let padded = (MAGIC.len() + 3 + header.len()).next_multiple_of(64) - MAGIC.len() - 3;
    writer.write_all(&[MAGIC, &(padded as u16 + 1).to_le_bytes()].concat())?;
    writeln!(writer, "{header:padded$}")?;
    writer.write_all(tensor.data())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrays_survive_a_round_trip() {
        let sample = vec![
            ("in/x:0".to_owned(), Tensor::from_floats(DType::F16, vec![2, 1], [0.5, -2.0])),
            ("flag".to_owned(), Tensor::scalar(DType::Bool, 1)),
            ("none".to_owned(), Tensor::vector(&[])),
        ];
        assert_eq!(unpack(&write_npz(&sample).unwrap()).unwrap(), sample);
    }

    #[test]
    fn an_archive_s_array_is_a_view_whose_damage_is_noticed() {
        let archive = write_npz(&vec![("x".to_owned(), Tensor::vector(&[1, 2, 3]))]).unwrap();
        let start = unpack(&archive).unwrap()[0].1.data().as_ptr().addr() - archive.as_ptr().addr();
        let mut damaged = archive.to_vec();
        damaged[start] ^= 4;
        assert!(unpack(&damaged.into()).is_err());
    }

    #[test]
    fn a_transposed_big_endian_array_is_read_by_value() {
        let header = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n";
        let data = [0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6];
        let file = [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &data].concat();
        assert_eq!(
            read_array(&mut &file[..], None).unwrap(),
            Tensor::from_ints(DType::I16, vec![2, 3], 1..=6)
        );
        assert!(read_array(&mut &file[..file.len() - 1], None).is_err());
    }
}
