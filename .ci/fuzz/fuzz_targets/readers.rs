//! Gives the same bytes to every reader. None may panic, hang or run out of memory.

#![no_main]

use std::sync::LazyLock;

use homolog_io as io;

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Without an ending, the content alone chooses among the graph formats.
    let [plain, records, molecules] = ["input", "input.jsonl", "input.sdf"].map(|name| {
        let path = FOLDER.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        path
    });
    let options = &Default::default();
    _ = io::load_graph(&plain, None, None, options);
    _ = io::read_matrix(&plain, options);
    _ = io::read_points(&plain, options);
    _ = io::read_problem(&plain);
    _ = io::read_signals(&plain, &Default::default());
    _ = io::read_collection(&records, &Default::default());
    _ = io::read_collection(&molecules, &Default::default());
});
