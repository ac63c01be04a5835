//! SHA-256 digests, of content and of keys.

use std::cmp::Reverse;
use std::fmt;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self::of_pieces([bytes])
    }

    /// The digest of the pieces' concatenation.
    pub fn of_pieces(pieces: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Self(pieces.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize().into())
    }

    /// On all cores. One digest cannot be shared among them, so the longest pieces start first.
    pub fn of_each(pieces: &[impl AsRef<[u8]> + Sync]) -> Vec<Self> {
        let mut order: Vec<_> = (0..pieces.len()).collect();
        order.sort_by_key(|&index| Reverse(pieces[index].as_ref().len()));
        let hash = |index: usize| (index, Self::of(pieces[index].as_ref()));
        let mut digests: Vec<_> = order.into_iter().par_bridge().map(hash).collect();
        digests.sort_unstable();
        digests.into_iter().map(|(_, digest)| digest).collect()
    }

    /// A key. JSON keeps fields apart, so no two values run together into the same bytes.
    pub fn of_value(value: &impl Serialize) -> Self {
        Self::of(&serde_json::to_vec(value).expect("keys are made of plain data"))
    }

    pub fn parse(text: &str) -> Option<Self> {
        Some(Self(hex::decode(text).ok()?.try_into().ok()?))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not a SHA-256 digest")
    }
}
