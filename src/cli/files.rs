//! Output files. Each is written whole or not at all, and never over a file that the command reads.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, BufWriter, ErrorKind, Write},
    path::{Component, Path, PathBuf},
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use same_file::{Handle, is_same_file};
use tempfile::TempPath;

use super::{Failure, output};

type Paths = Mutex<BTreeSet<PathBuf>>;

static INPUTS: Paths = Mutex::new(BTreeSet::new());
/// The temporary names of the drafts that have been begun.
static DRAFTS: Paths = Mutex::new(BTreeSet::new());
static HAS_LOST_OUTPUT: AtomicBool = AtomicBool::new(false);

fn lock(paths: &'static Paths) -> MutexGuard<'static, BTreeSet<PathBuf>> {
    paths.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Notes a file that the command reads, so that no output replaces it.
pub fn protect(path: &Path) {
    if path.is_file() {
        lock(&INPUTS).insert(path.to_owned());
    }
}

/// Removes every draft, and lets no other begin until `exit` has returned.
pub fn abandon_drafts(exit: impl FnOnce()) {
    let drafts = lock(&DRAFTS);
    drafts.iter().for_each(|path| drop(fs::remove_file(path)));
    exit();
}

/// Where a path will lead once its folders have been made.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        match part {
            Component::ParentDir => _ = resolved.pop(),
            _ => resolved.push(part),
        }
        resolved = fs::canonicalize(&resolved).unwrap_or(resolved);
    }
    Ok(resolved)
}

/// Whether a path is such as `/dev/fd/3`.
fn is_descriptor(path: &Path) -> bool {
    let folders = [path.parent().unwrap_or(path), Path::new("/dev/fd")].map(fs::canonicalize);
    matches!(folders, [Ok(own), Ok(descriptors)] if own == descriptors)
}

/// What an output's path stands for.
enum Destination {
    /// The file that standard output or standard error was sent to, whose place in that file must be shared.
    Standard(File),
    /// A pipe, a device or an inherited descriptor, which a rename would cut off from its reader.
    Stream,
    /// An ordinary file. Behind a symbolic link it is the file that is replaced, and the link stays.
    File(PathBuf),
}

impl Destination {
    fn of(path: &Path) -> io::Result<Self> {
        if fs::metadata(path).is_ok_and(|it| !it.is_file() && !it.is_dir()) {
            return Ok(Self::Stream);
        }
        let resolved = resolve(path)?;
        if resolved.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator) {
            return Err(ErrorKind::IsADirectory.into());
        }
        let Ok(existing) = Handle::from_path(path).or_else(|_| Handle::from_path(&resolved)) else {
            return Ok(Self::File(resolved));
        };
        if let Some(input) = lock(&INPUTS).iter().find(|it| Handle::from_path(it).is_ok_and(|it| it == existing)) {
            return Err(io::Error::other(format!("it would replace {}, which is an input", input.display())));
        }
        match [Handle::stdout(), Handle::stderr()].into_iter().flatten().find(|it| *it == existing) {
            Some(standard) => standard.as_file().try_clone().map(Self::Standard),
            None if is_descriptor(path) => Ok(Self::Stream),
            None => Ok(Self::File(resolved)),
        }
    }
}

/// A new hidden file, which goes when its path is dropped or the process is interrupted.
fn temporary(folder: &Path) -> io::Result<(File, TempPath)> {
    let mut drafts = lock(&DRAFTS);
    let (file, path) = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?.into_parts();
    drafts.insert(path.to_path_buf());
    Ok((file, path))
}

/// A file that takes its name only once it is whole. Dropped before that, it leaves nothing behind.
pub struct Draft {
    pub writer: BufWriter<File>,
    /// `None` for a stream.
    rename: Option<(TempPath, PathBuf)>,
}

impl Draft {
    /// Makes the file's folder if need be.
    pub fn new(path: &Path) -> io::Result<Self> {
        let (file, rename) = match Destination::of(path)? {
            Destination::Standard(file) => (file, None),
            Destination::Stream => (File::options().append(true).open(path)?, None),
            Destination::File(resolved) => {
                let folder = resolved.parent().unwrap_or(&resolved);
                fs::create_dir_all(folder)?;
                let (file, draft) = temporary(folder)?;
                (file, Some((draft, resolved)))
            }
        };
        Ok(Self { writer: BufWriter::new(file), rename })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.writer.flush()?;
        self.rename.map_or(Ok(()), |(draft, path)| draft.persist(path).map_err(|error| error.error))
    }
}

pub fn unwritable(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| format!("cannot write {}: {error}", path.display()).into()
}

/// Whether files could be made in a folder, which is not made if it is missing.
fn probe(folder: &Path) -> io::Result<()> {
    let nearest = folder.ancestors().find(|it| it.symlink_metadata().is_ok()).unwrap_or(folder);
    if nearest.is_dir() { temporary(nearest).map(drop) } else { Err(ErrorKind::NotADirectory.into()) }
}

/// Fails now, and not after the work, if one of these outputs could not be written. Call it once the inputs have
/// been read. A pipe is left alone, since opening and closing it would end its reader.
pub fn check<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<(), Failure> {
    let mut taken = Vec::<PathBuf>::new();
    for path in paths {
        if let Destination::File(resolved) = Destination::of(path).map_err(unwritable(path))? {
            if taken.iter().any(|other| other.starts_with(&resolved) || resolved.starts_with(other)) {
                return Err(unwritable(path)(io::Error::other("another output goes there")));
            }
            probe(resolved.parent().unwrap_or(&resolved)).map_err(unwritable(path))?;
            taken.push(resolved);
        }
    }
    Ok(())
}

/// The same, for a folder in which the command chooses the names.
pub fn check_folder(folder: &Path) -> Result<(), Failure> {
    resolve(folder).and_then(|resolved| probe(&resolved)).map_err(unwritable(folder))
}

/// As on standard output, a closed pipe is no failure.
pub fn written(path: &Path, result: io::Result<()>) -> Result<(), Failure> {
    result.or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(unwritable(path)(error)) })
}

pub fn save_with(path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<(), Failure> {
    written(path, Draft::new(path).and_then(|mut draft| write(&mut draft.writer).and_then(|()| draft.finish())))
}

pub fn save(path: &Path, content: &str) -> Result<(), Failure> {
    save_with(path, |file| file.write_all(content.as_bytes()))
}

/// An output to [`check`], unless it is the input of its own kind, which [`update`] may replace.
pub fn unless_updating<'a>(output: Option<&'a PathBuf>, input: Option<&PathBuf>) -> Option<&'a PathBuf> {
    output.filter(|output| !input.is_some_and(|input| output.is_file() && is_same_file(input, output).unwrap_or(false)))
}

/// Saves a file that the command has read in order to bring it up to date, such as a baseline.
pub fn update(path: &Path, content: &str) -> Result<(), Failure> {
    lock(&INPUTS).retain(|input| !(path.is_file() && is_same_file(input, path).unwrap_or(false)));
    save(path, content)
}

/// Reports an output that could not be saved, and lets the command go on to print its result. It ends with status 2
/// all the same. Returns whether the output was saved.
pub fn carry_on(saved: Result<(), Failure>) -> bool {
    let Err(Failure(message)) = saved else { return true };
    output::complain("error", message);
    HAS_LOST_OUTPUT.store(true, Relaxed);
    false
}

pub fn has_lost_output() -> bool {
    HAS_LOST_OUTPUT.load(Relaxed)
}

/// A user's text as part of a file name.
pub fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '.').map(|word| word.trim_matches('.'));
    let slug: String = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-").chars().take(80).collect();
    if slug.is_empty() { "scenario".into() } else { slug }
}
