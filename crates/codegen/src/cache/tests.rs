use std::os::unix::fs::{PermissionsExt, symlink};

use object::Object;
use tempfile::TempDir;

use super::*;

fn scratch() -> (TempDir, Cache) {
    let folder = TempDir::new().unwrap();
    let cache = Cache::new(Some(folder.path()));
    (folder, cache)
}

#[test]
fn gives_back_what_was_put_under_the_same_key() {
    let (folder, cache) = scratch();
    assert_eq!(cache.get(Key::of(1)), None);
    cache.put(Key::of(1), b"one");
    let another_process = Cache::new(Some(folder.path()));
    assert_eq!(another_process.get(Key::of(1)).unwrap(), b"one");
    assert_eq!(another_process.get(Key::of(2)), None);
    assert_eq!(cache.usage(), Usage { entries: 1, bytes: 3 + CHECKSUM_BYTES as u64 });
}

#[test]
fn the_build_is_known_by_its_build_id() {
    let executable = fs::read(env::current_exe().unwrap()).unwrap();
    match object::File::parse(&executable[..]).unwrap().build_id().unwrap() {
        Some(id) => assert_eq!(build_id::get(), hash(id)),
        None => assert_ne!(build_id::get(), 0),
    }
}

#[test]
fn a_damaged_or_misplaced_entry_is_a_miss_and_is_replaced() {
    let (_folder, cache) = scratch();
    let (key, other) = (Key::of("key"), Key::of("other"));
    cache.put(key, b"machine code");
    cache.put(other, b"machine code");
    let path = cache.path(key).unwrap();
    let whole = fs::read(&path).unwrap();
    let cut = (0..whole.len()).map(|length| whole[..length].to_vec());
    let flipped = (0..whole.len()).map(|at| [&whole[..at], &[whole[at] ^ 1], &whole[at + 1..]].concat());
    for damaged in cut.chain(flipped).chain([fs::read(cache.path(other).unwrap()).unwrap()]) {
        fs::write(&path, damaged).unwrap();
        assert_eq!(cache.get(key), None);
    }
    cache.put(key, b"rebuilt");
    assert_eq!(cache.get(key).unwrap(), b"rebuilt");
}

#[test]
fn entries_are_private_and_one_that_others_can_write_is_ignored() {
    let (_folder, cache) = scratch();
    cache.put(Key(0), b"code");
    let path = cache.path(Key(0)).unwrap();
    let modes: Vec<_> = path.ancestors().take(3).map(|it| fs::metadata(it).unwrap().mode() & 0o777).collect();
    assert_eq!(modes, [0o600, 0o700, 0o700]);
    fs::set_permissions(&path, fs::Permissions::from_mode(0o666)).unwrap();
    assert_eq!(cache.get(Key(0)), None);
}

#[test]
fn a_folder_that_others_control_is_neither_read_nor_written() {
    let (_folder, cache) = scratch();
    let folder = cache.folder().unwrap();
    let set_mode = |mode| fs::set_permissions(folder, fs::Permissions::from_mode(mode)).unwrap();
    cache.put(Key(0), b"code");
    set_mode(0o777);
    cache.put(Key(1), b"code");
    assert_eq!(cache.get(Key(0)), None);
    set_mode(0o700);
    assert_eq!([0, 1].map(|key| cache.get(Key(key)).is_some()), [true, false]);

    for linked in [&cache.path(Key(0)).unwrap(), folder] {
        let moved = linked.with_extension("moved");
        fs::rename(linked, &moved).and_then(|()| symlink(&moved, linked)).unwrap();
        assert_eq!(cache.get(Key(0)), None);
        fs::remove_file(linked).and_then(|()| fs::rename(moved, linked)).unwrap();
    }
}

#[test]
fn the_entries_used_longest_ago_make_room_and_other_files_stay() {
    let (_folder, mut cache) = scratch();
    cache.shard_bytes = 3 * (100 + CHECKSUM_BYTES as u64);
    let key = |number: u32| Key(u128::from(number) * u128::from(SHARDS));
    for number in 0..3 {
        cache.put(key(number), &[0; 100]);
        let age = TIME_GRAIN * (10 - number);
        File::open(cache.path(key(number)).unwrap()).unwrap().set_modified(SystemTime::now() - age).unwrap();
    }
    let foreign = cache.shard(0).unwrap().join("notes.txt");
    fs::write(&foreign, [0; 1000]).unwrap();
    assert!(cache.get(key(0)).is_some());
    cache.put(key(3), &[0; 100]);
    cache.put(key(4), &[0; 1000]);
    assert_eq!([0, 1, 2, 3, 4].map(|number| cache.get(key(number)).is_some()), [true, false, true, true, false]);
    cache.clear().unwrap();
    assert_eq!(cache.usage(), Usage::default());
    assert!(foreign.exists());
}

#[test]
fn a_write_that_fails_is_a_miss_and_leaves_nothing_behind() {
    let (folder, cache) = scratch();
    fs::create_dir_all(cache.path(Key(0)).unwrap()).unwrap();
    cache.put(Key(0), b"code");
    assert_eq!(cache.get(Key(0)), None);
    assert_eq!(fs::read_dir(cache.shard(0).unwrap()).unwrap().count(), 1);

    fs::write(folder.path().join("file"), "").unwrap();
    let unusable = Cache::new(Some(&folder.path().join("file/cache")));
    unusable.put(Key(0), b"code");
    assert_eq!((unusable.get(Key(0)), unusable.usage()), (None, Usage::default()));
}

#[test]
fn a_reader_sees_one_writer_s_entry_whole() {
    let (_folder, cache) = scratch();
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let cache = &cache;
            scope.spawn(move || {
                for _ in 0..50 {
                    cache.put(Key(0), &[writer; 50_000]);
                    let entry = cache.get(Key(0)).unwrap();
                    assert_eq!(entry, [entry[0]; 50_000]);
                }
            });
        }
    });
    assert_eq!(cache.usage().entries, 1);
}

#[test]
fn a_tilde_is_the_home_folder() {
    assert!(Cache::new(Some(Path::new("~/kept"))).folder().unwrap().starts_with(env::home_dir().unwrap().join("kept")));
}
