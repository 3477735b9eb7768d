//! A node with `--dir`.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::standalone::Server;
use crate::support::{Signal, wait_for};

const LIBRARY: &str = "#!lua name=kept\nredis.register_function('answer',function() return 42 end)";
/// What `tests/golden/data-v1` was made with.
const WRITES: &str = "
    SET text hello                            => +OK
    SET cached 1 PXAT 32503680000000          => +OK
    SETRANGE long 9000 x                      => :9001
    HSET hash a 1 b 2                         => :2
    HPEXPIREAT hash 32503680000000 FIELDS 1 a => [:1]
    RPUSH list a b c                          => :3
    SADD set a                                => :1
    ZADD scores 1.5 a                         => :1
    XADD stream 1-1 field value               => 1-1
    XGROUP CREATE stream group 0              => +OK
    BF.ADD bloom a                            => :1
    SELECT 2                                  => +OK
    SET elsewhere 2                           => +OK
    SWAPDB 2 5                                => +OK
    SELECT 0                                  => +OK
    SAVE                                      => +OK
    LPOP list                                 => a
    APPEND text !                             => :6
    DEL set                                   => :1
    SWAPDB 5 6                                => +OK";
const READS: &str = "
    GET text                                  => hello!
    STRLEN long                               => :9001
    HGET hash b                               => 2
    LRANGE list 0 -1                          => [b c]
    EXISTS set                                => :0
    ZSCORE scores a                           => 1.5
    XREADGROUP GROUP group me STREAMS stream >  => [[stream [[1-1 [field value]]]]]
    BF.EXISTS bloom a                         => :1
    PERSIST cached                            => :1
    HPERSIST hash FIELDS 2 a b                => [:1 :-1]
    FCALL answer 0                            => :42
    DBSIZE                                    => :8
    SELECT 6                                  => +OK
    GET elsewhere                             => 2";

struct Home(TempDir);

impl Home {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn start(&self, flags: &str) -> Server {
        Server::start(&format!("--dir {} {flags}", self.0.path().display()))
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("data")
    }

    /// Runs a node that takes `WRITES`, and is then stopped by `ending`.
    fn fill(&self, flags: &str, ending: Signal) {
        let mut server = self.start(flags);
        let mut client = server.client();
        client.transcript(WRITES);
        client
            .send_bytes(format!("*3\r\n$8\r\nFUNCTION\r\n$4\r\nLOAD\r\n${}\r\n{LIBRARY}\r\n", LIBRARY.len()));
        assert_eq!(client.receive().unwrap(), "kept");
        server.process.signal(ending);
        assert_eq!(server.process.ended().success(), ending == Signal::TERM);
    }
}

#[test]
fn every_kind_of_data_comes_back_after_a_stop_in_each_mode_and_after_a_kill_under_always() {
    for (flags, ending) in
        [("", Signal::TERM), ("--snapshot-every 1h", Signal::TERM), ("--appendfsync always", Signal::KILL)]
    {
        let home = Home::new();
        home.fill(flags, ending);
        home.start(flags).client().transcript(READS);
    }
}

#[test]
fn a_file_of_version_1_opens() {
    let (home, golden) = (Home::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden/data-v1"));
    fs::copy(golden, home.file()).unwrap();
    home.start("").client().transcript(READS);
}

#[test]
fn kills_during_writes_and_snapshots_lose_no_acknowledged_write_under_always() {
    let (home, mut acknowledged) = (Home::new(), 0);
    for round in 0..5 {
        let mut server = home.start("--appendfsync always");
        let mut client = server.client();
        let count: usize = client.call("INCRBY count 0")[1..].parse().unwrap();
        assert!(count >= acknowledged, "{count} of {acknowledged} are left");
        assert_eq!(client.call("LLEN list"), format!(":{count}"), "a transaction was torn");
        client.call("BGSAVE");
        let writes = ["MULTI\r\nINCR count\r\nRPUSH list ", &"x".repeat(200), "\r\nEXEC\r\n"].concat();
        client.send_bytes(writes.repeat(2000));
        acknowledged = count + 300 * (round + 1);
        (0..4 * (acknowledged - count)).for_each(|_| _ = client.receive().unwrap());
        server.process.kill();
    }
}

#[test]
fn a_torn_tail_is_cut_off_and_other_damage_stops_the_start_and_is_left_alone() {
    let home = Home::new();
    home.fill("--appendfsync always", Signal::KILL);
    let whole = fs::read(home.file()).unwrap();

    fs::write(home.file(), &whole[..whole.len() - 70]).unwrap();
    let server = home.start("");
    server.client().transcript("GET text => hello! \n FCALL answer 0 => -ERR Function not found");
    assert!(server.process.stderr().contains("cutting off a torn write"));
    drop(server);

    let flipped = |at: usize| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat();
    let cases = [
        (flipped(whole.len() - 400), "damaged at offset"),
        (flipped(500), "damaged at offset 36"),
        (whole[..500].to_vec(), "damaged at offset 36"),
        (flipped(12), "its format is version 254"),
        (b"REDIS0011".to_vec(), "use `seawall import`"),
    ];
    for (bytes, complaint) in cases {
        fs::write(home.file(), &bytes).unwrap();
        let message = home.start("--log-level off").process.fails();
        assert!(message.contains(complaint) && message.contains(home.file().to_str().unwrap()), "{message}");
        assert!(fs::read(home.file()).unwrap() == bytes);
    }
    fs::write(home.file(), whole).unwrap();
    assert!(
        home.start("--join 127.0.0.1:1 --log-level off").process.fails().contains("start without --join")
    );
}

#[test]
fn the_file_is_rewritten_once_it_is_mostly_garbage() {
    let (home, value) = (Home::new(), "x".repeat(1 << 20));
    let server = home.start("");
    let mut client = server.client();
    (0..80).for_each(|number| assert_eq!(client.call(&format!("SET key {number}{value}")), "+OK"));
    client.transcript("WAITAOF 1 0 0 => [:1 :0]");
    wait_for(|| fs::metadata(home.file()).unwrap().len() < 30 << 20, true);
    assert!(home.start("--log-level off").process.fails().contains("its own --dir"));
    drop(server);
    home.start("").client().transcript("GETRANGE key 0 2 => 79x");
}

#[test]
fn a_snapshot_that_fails_is_reported_and_leaves_the_last_one() {
    let home = Home::new();
    let mut server = home.start("--snapshot-every 1h");
    let mut client = server.client();
    client.transcript("SET key 1 => +OK \n SAVE => +OK \n SET key 2 => +OK");
    let obstacle = home.0.path().join("data.next");
    fs::create_dir(&obstacle).unwrap();
    assert!(client.call("SAVE").starts_with("-ERR the snapshot has failed: Is a directory"));
    assert_eq!(client.info("rdb_last_bgsave_status"), "err");
    server.process.signal(Signal::TERM);
    assert!(
        !server.process.ended().success() && server.process.stderr().contains("the last snapshot has failed")
    );
    fs::remove_dir(obstacle).unwrap();
    home.start("").client().transcript("GET key => 1");
    assert!(Server::start("").client().call("SAVE").contains("start it with --dir"));
}
