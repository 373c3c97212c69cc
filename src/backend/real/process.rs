//! Processes, ports and a private folder, none of which outlives this process however it ends.
//!
//! No handler runs on `SIGKILL` or an abort, so the cleaning up is left to small shells. Each waits on a pipe that only
//! this process writes to, and acts when the pipe closes.

use std::{
    fs::{self, File, Permissions},
    io::{self, PipeWriter, Read, Seek, SeekFrom},
    net::{Ipv4Addr, TcpListener, UdpSocket},
    ops::Range,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::credentials::random;

/// Kills its own process group, which holds one program and whatever that has started.
const WATCHDOG: &str = "trap '' HUP INT TERM; read _; kill -s KILL 0";
/// A process that has just been killed may still finish a write, hence the second try.
const JANITOR: &str = r#"trap '' HUP INT TERM; read _; rm -rf -- "$0" || { sleep 1; rm -rf -- "$0"; }"#;
const LOG_TAIL_BYTES: u64 = 16 << 10;
const LOG_TAIL_LINES: usize = 15;
const LOG_LINE_CHARS: usize = 400;

/// A shell in a process group of its own, so that Ctrl-C does not reach it.
fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]).process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// A temporary folder that only its owner can enter.
pub struct Folder {
    pub path: PathBuf,
    janitor: Child,
    /// Every watchdog has a copy, so the janitor acts after the last of them.
    lifeline: Option<PipeWriter>,
}

impl Folder {
    pub fn new() -> io::Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("reconsim-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        let path = std::path::absolute(folder.path())?;
        let (reader, lifeline) = io::pipe()?;
        let janitor = shell(JANITOR).arg(&path).stdin(reader).spawn()?;
        let _ = folder.keep();
        Ok(Self { path, janitor, lifeline: Some(lifeline) })
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf, String> {
        let path = self.path.join(name);
        let written = fs::create_dir_all(path.parent().unwrap_or(&self.path)).and_then(|()| fs::write(&path, content));
        written.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        Ok(path)
    }

    /// Starts a program here. It sees nothing of the user's environment but `PATH`, and so finds no kubeconfig.
    pub fn spawn(&self, name: &str, program: &Path, arguments: &[String]) -> Result<Process, String> {
        let start = || {
            let lifeline = self.lifeline.as_ref().expect("it is kept until the drop").try_clone()?;
            let watchdog = Watchdog(shell(WATCHDOG).stdin(Stdio::piped()).stdout(lifeline).spawn()?);
            let log = self.path.join(format!("{name}.log"));
            let output = File::create(&log)?;
            let child = Command::new(program)
                .args(arguments)
                .current_dir(&self.path)
                .env_clear()
                .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
                .envs([("HOME", &self.path), ("TMPDIR", &self.path)])
                // These processes are short-lived, so memory is traded for a quicker start.
                .env("GOGC", "300")
                .process_group(watchdog.pid().as_raw_pid())
                .stdin(Stdio::null())
                .stdout(output.try_clone()?)
                .stderr(output)
                .spawn()?;
            Ok(Process { name: name.to_owned(), log, child, watchdog })
        };
        start().map_err(|error: io::Error| format!("cannot start {}: {error}", program.display()))
    }
}

impl Drop for Folder {
    /// Waits for every process of the folder, so its owner drops those first.
    fn drop(&mut self) {
        self.lifeline = None;
        let _ = self.janitor.wait();
    }
}

/// Leads a process group. It is reaped last, so that the group's number cannot pass to a stranger.
struct Watchdog(Child);

impl Watchdog {
    fn pid(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    /// A signal can fail only for a group that has already ended.
    fn signal_group(&self, signal: Signal) {
        let _ = kill_process_group(self.pid(), signal);
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.signal_group(Signal::KILL);
        let _ = self.0.wait();
    }
}

/// A running program, which is killed when this is dropped.
pub struct Process {
    name: String,
    log: PathBuf,
    child: Child,
    watchdog: Watchdog,
}

impl Process {
    pub fn pause(&self) {
        self.watchdog.signal_group(Signal::STOP);
        let _ = kill_process(self.watchdog.pid(), Signal::CONT);
    }

    pub fn resume(&self) {
        self.watchdog.signal_group(Signal::CONT);
    }

    /// Fails, with the end of its log, if it has died.
    pub fn check(&mut self) -> Result<(), String> {
        match self.child.try_wait() {
            Ok(Some(status)) => Err(self.complaint(&format!("died ({status})"))),
            _ => Ok(()),
        }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Says what went wrong with it, with the end of its log.
    pub fn complaint(&self, what: &str) -> String {
        let tail = self.log_tail().unwrap_or_default();
        let lines = Vec::from_iter(tail.lines());
        // A Go panic gives its cause first, and then a long stack.
        let panic = lines.iter().rposition(|line| line.starts_with("panic: ") || line.starts_with("fatal error: "));
        let from = panic.unwrap_or(lines.len().saturating_sub(LOG_TAIL_LINES));
        let shown = lines[from..].iter().take(LOG_TAIL_LINES);
        let indented = shown.map(|line| format!("\n    {}", String::from_iter(line.chars().take(LOG_LINE_CHARS))));
        format!("{} {what}. The end of its log:{}", self.name, String::from_iter(indented))
    }

    fn log_tail(&self) -> io::Result<String> {
        let (mut file, mut bytes) = (File::open(&self.log)?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LOG_TAIL_BYTES)))?;
        file.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.watchdog.signal_group(Signal::KILL);
        let _ = self.child.wait();
    }
}

/// Below the ports that systems give to outgoing connections, so none is taken between choosing it and listening.
const PORTS: Range<u16> = 15_000..32_000;
const PORT_TRIES: usize = 100;

/// A free TCP port on loopback, for a program to listen on.
pub struct Port {
    pub number: u16,
    /// The UDP port of that number, which keeps other copies of reconsim off it while the program is down.
    _claim: UdpSocket,
}

impl Port {
    pub fn free() -> Result<Self, String> {
        let claim = |_| {
            let number = PORTS.start + u16::from_le_bytes(random()) % (PORTS.end - PORTS.start);
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok().map(|_| Self { number, _claim: claim })
        };
        (0..PORT_TRIES).find_map(claim).ok_or_else(|| "there is no free port on 127.0.0.1".to_owned())
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.number)
    }
}
