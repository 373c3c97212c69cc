//! Files that may be compressed.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
};

use flate2::bufread::MultiGzDecoder;

/// A file's bytes, unpacked if it is gzipped.
pub fn unzipped(file: File) -> io::Result<Box<dyn Read>> {
    let mut file = BufReader::with_capacity(1 << 16, file);
    let is_gzipped = file.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    Ok(if is_gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
}
