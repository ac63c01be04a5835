use std::time::{Duration, SystemTime};

use super::*;

/// Publishes an entry with one blob of 1000 bytes, and returns the key and the blob's digest.
fn publish(root: &Path, fill: u8) -> (Digest, Digest) {
    let (store, key) = (Store::new(Some(root)), Digest::of_value(&fill));
    let blob = store.put(&vec![fill; 1000].into()).unwrap();
    store.publish(key, &blob, vec![blob]).unwrap();
    (key, blob)
}

fn read(root: &Path, key: Digest) -> Option<Bytes> {
    let store = Store::new(Some(root));
    store.get(store.lookup(key)?)
}

fn path(root: &Path, shelf: Shelf, name: Digest) -> PathBuf {
    Disk { root: root.into() }.path(shelf, name)
}

#[test]
fn a_flipped_bit_anywhere_in_an_entry_or_a_blob_is_a_miss() {
    let root = tempfile::tempdir().unwrap();
    let (key, blob) = publish(root.path(), 1);
    for file in [path(root.path(), Shelf::Entries, key), path(root.path(), Shelf::Blobs, blob)] {
        let whole = std::fs::read(&file).unwrap();
        for index in 0..whole.len() {
            let mut damaged = whole.clone();
            damaged[index] ^= 1;
            std::fs::write(&file, damaged).unwrap();
            assert_eq!(read(root.path(), key), None);
        }
        std::fs::write(&file, whole).unwrap();
        assert_eq!(read(root.path(), key).unwrap(), vec![1; 1000]);
    }
}

#[test]
fn an_entry_under_another_key_is_a_miss() {
    let root = tempfile::tempdir().unwrap();
    let [one, other] = [1, 2].map(|fill| publish(root.path(), fill).0);
    std::fs::copy(path(root.path(), Shelf::Entries, one), path(root.path(), Shelf::Entries, other)).unwrap();
    assert_eq!(read(root.path(), other), None);
}

#[test]
fn borrowed_pieces_are_served_but_not_stored() {
    let root = tempfile::tempdir().unwrap();
    let (store, weight) = (Store::new(Some(root.path())), Bytes::from(vec![3; 100]));
    let digest = store.borrow(std::slice::from_ref(&weight))[0];
    store.publish(digest, &(), vec![store.put(&weight).unwrap()]).unwrap();
    assert_eq!(store.get(digest), Some(weight));
    let cache = Cache::at(root.path());
    assert_eq!((cache.usage().unwrap().blobs, cache.verify().unwrap()), (0, CacheUsage::default()));
}

#[test]
fn verify_removes_a_damaged_blob_with_its_entry() {
    let root = tempfile::tempdir().unwrap();
    let [(_, damaged), (sound, _)] = [1, 2].map(|fill| publish(root.path(), fill));
    std::fs::write(path(root.path(), Shelf::Blobs, damaged), "short").unwrap();
    let removed = Cache::at(root.path()).verify().unwrap();
    assert_eq!((removed.entries, removed.blobs), (1, 1));
    assert!(read(root.path(), sound).is_some());
}

#[test]
fn prune_keeps_what_was_used_last() {
    let root = tempfile::tempdir().unwrap();
    let keys = [1, 2, 3].map(|days| {
        let key = publish(root.path(), days).0;
        let time = SystemTime::now() - Duration::from_hours(24 * u64::from(days));
        File::open(path(root.path(), Shelf::Entries, key)).unwrap().set_modified(time).unwrap();
        key
    });
    let (cache, left) =
        (Cache::at(root.path()), || keys.map(|key| path(root.path(), Shelf::Entries, key).exists()));
    read(root.path(), keys[2]).unwrap();
    assert_eq!(cache.prune(Some(2600), None).unwrap().blobs, 1);
    assert_eq!(left(), [true, false, true]);
    cache.prune(None, Some(Duration::from_hours(1))).unwrap();
    assert_eq!(left(), [false, false, true]);
}

#[test]
fn other_files_in_the_folder_are_neither_removed_nor_hidden_from_backups() {
    let root = tempfile::tempdir().unwrap();
    std::fs::write(root.path().join("notes.txt"), "mine").unwrap();
    publish(root.path(), 1);
    assert_eq!(Cache::at(root.path()).clean().unwrap().entries, 1);
    assert!(root.path().join("notes.txt").exists() && !root.path().join("CACHEDIR.TAG").exists());
}

#[test]
fn pieces_that_are_hashed_together_get_their_own_digests() {
    let piece = |length: usize| (0..length).map(|index| (index * length % 251) as u8).collect::<Vec<_>>();
    let pieces = [64, 0, 1000, 100_000, 63, 999, 65, 640, 1].map(piece);
    assert_eq!(Digest::of_each(&pieces), pieces.map(|piece| Digest::of(&piece)));
}
