//! A dimension in terms of others, as in `past+sequence` or `2*height-1`.

use serde::{Deserialize, Serialize};

use super::Triple;

/// Each term is a factor, with the dimension that it multiplies.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sum(Vec<(i64, Option<String>)>);

impl Sum {
    /// `None` unless it names a dimension.
    pub fn parse(text: &str) -> Option<Self> {
        let is_name = |word: &str| {
            word.starts_with(|c: char| c.is_alphabetic() || c == '_')
                && word.chars().all(|c| c.is_alphanumeric() || "_./".contains(c))
        };
        let term = |text: &str| {
            let (mut factor, text) = text.strip_prefix('-').map_or((1i64, text), |rest| (-1, rest));
            let mut name = None;
            for word in text.split('*').map(str::trim) {
                match word.parse() {
                    Ok(number) => factor = factor.checked_mul(number)?,
                    Err(_) if is_name(word) && name.is_none() => name = Some(word.into()),
                    Err(_) => return None,
                }
            }
            Some((factor, name))
        };
        let sum = Self(text.replace('-', "+-").split('+').map(term).collect::<Option<_>>()?);
        (sum.names().count() > 0).then_some(sum)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|(_, name)| name.as_deref())
    }

    /// `None` if one of its dimensions has no bounds.
    pub fn bounds(&self, of: impl Fn(&str) -> Option<Triple>) -> Option<Triple> {
        self.0.iter().try_fold([0i64; 3], |sum, (factor, name)| {
            let [min, opt, max] = name.as_deref().map_or(Some([1; 3]), &of)?;
            // What is subtracted makes the sum least where it is greatest.
            let term = if *factor < 0 { [max, opt, min] } else { [min, opt, max] };
            Some(std::array::from_fn(|point| sum[point].saturating_add(factor.saturating_mul(term[point]))))
        })
    }
}
