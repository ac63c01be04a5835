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
        let mut pieces: Vec<_> = pieces.iter().map(AsRef::as_ref).enumerate().collect();
        pieces.sort_by_key(|(_, piece)| Reverse(piece.len()));
        // In a pair, each piece takes longer than alone, which must not keep the other cores waiting.
        let share = pieces.iter().map(|(_, piece)| piece.len()).sum::<usize>() / rayon::current_num_threads();
        let (long, short) = pieces.split_at(pieces.partition_point(|(_, piece)| piece.len() > share / 2));
        let hash = |group: &[(usize, &[u8])]| match *group {
            [(i, a), (j, b)] => [i, j].into_iter().zip(Self::of_pair(a, b)).collect::<Vec<_>>(),
            _ => group.iter().map(|&(index, piece)| (index, Self::of(piece))).collect(),
        };
        let mut digests: Vec<_> =
            long.chunks(1).chain(short.chunks(2)).par_bridge().flat_map_iter(hash).collect();
        digests.sort_unstable();
        digests.into_iter().map(|(_, digest)| digest).collect()
    }

    /// Each round of SHA-256 waits for the one before, so a core has room for a second hash in between.
    fn of_pair(a: &[u8], b: &[u8]) -> [Self; 2] {
        const BLOCK: usize = 64;
        let (mut first, mut second) = (Sha256::new(), Sha256::new());
        for (a, b) in a.as_chunks::<BLOCK>().0.iter().zip(b.as_chunks::<BLOCK>().0) {
            first.update(a);
            second.update(b);
        }
        let done = a.len().min(b.len()) / BLOCK * BLOCK;
        [first.chain_update(&a[done..]), second.chain_update(&b[done..])]
            .map(|hash| Self(hash.finalize().into()))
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
