//! Backups, between clusters of different shapes and from a file of each version.

use std::fs;

use crate::support::{Client, Cluster, Ports, Process, address};

const GOLDEN: &[u8] = include_bytes!("golden/backup-1.seawall");
const CONTENTS: &str = "
    GET text => hello
    PEXPIRETIME text => :4000000000000
    HPEXPIRETIME hash FIELDS 1 field => [:4000000000000]
    ZRANGE zset 0 -1 WITHSCORES => [member 1.5]
    XPENDING stream group => [:1 1-1 1-1 [[reader 1]]]
    BF.EXISTS bloom item => :1
    CF.COUNT cuckoo item => :1
    LOCK.RENEW lock stranger PX 1000 => :0
    LOCK.RELEASE lock owner => :1
    OBJECT ENCODING page:1 => compressed
    STRLEN page:1 => :4000
    FCALL one 0 => :1
    SELECT 3 => +OK
    LRANGE list 0 -1 => [a b]";

#[test]
fn a_backup_carries_everything_into_clusters_of_other_shapes() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("all.seawall");
    fs::write(&file, GOLDEN).unwrap();
    for shards in [2, 1] {
        let mut cluster = Cluster::start(shards, 0);
        let (node, proxy) = (address(cluster.port(cluster.whole().primary(0))), cluster.add_router("r", ""));
        Process::start(&format!("import {} --to {node}", file.display())).succeeds();
        Process::start(&format!("export {} --from {node}", file.display())).succeeds();
        assert!(
            Process::start(&format!("rules show --join {}", cluster.join())).succeeds().contains("page:*")
        );
        let mut client = Client::connect(proxy);
        client.transcript("SCRIPT EXISTS e0e1f9fabfc9d4800c877a703b823ac0578ff8db => [:1]");
        client.transcript(CONTENTS);
    }
}

#[test]
fn a_damaged_file_changes_nothing_and_a_failed_export_keeps_the_old_file() {
    let (directory, ports) = (tempfile::tempdir().unwrap(), Ports::claim());
    let (file, port, unused) = (directory.path().join("file"), ports.at(0), ports.at(1));
    let _node = Process::start(&format!("node --port {port} --threads 1"));
    let mut client = Client::connect(port);
    let mut flipped = GOLDEN.to_vec();
    flipped[GOLDEN.len() - 40] ^= 1;
    for bytes in
        [&flipped, &GOLDEN[..GOLDEN.len() - 26], b"REDIS0009\0\x01k\x01v\xff12345678", b"", b"text, not data"]
    {
        fs::write(&file, bytes).unwrap();
        let refusal = Process::start(&format!("import {} --to {}", file.display(), address(port))).fails();
        assert!(refusal.contains("file: at byte "), "{refusal}");
        client.transcript("DBSIZE => :0");
        Process::start(&format!("export {} --from {}", file.display(), address(unused))).fails();
        assert_eq!(fs::read(&file).unwrap(), bytes);
    }
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
}
