//! An engine as the cache keeps it.

use serde::{Deserialize, Serialize};

use super::report::Refit;
use crate::store::Digest;
use crate::targets::tensorrt::Built;

#[derive(Clone, Serialize, Deserialize)]
pub struct Engine {
    pub blob: Digest,
    pub built: Built,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refit: Option<Refit>,
}
