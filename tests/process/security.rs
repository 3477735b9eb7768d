//! Passwords, users and the cluster secret.

use std::fs;

use seawall_wire::command::{self, Flags, Spec};
use tempfile::TempDir;

use crate::standalone::Server;
use crate::support::{
    Client, Cluster, Ports, Process, address, http_status_with, key_in, wait_for, wait_until,
};

const SECRET: &str = "--cluster-secret 0123456789abcdef";
const USERS: &str = "user default on >root ~* &* +@all
                     user app on >apple ~app:* &news +@all
                     user one on >1 ~1 &* +@all
                     user idle on >1";
const NO_AUTH: &str = "-NOAUTH Authentication required.";
const NO_KEY: &str = "-NOPERM No permissions to access a key";

/// The directory, and the flag that names the file in it.
fn acl_file(users: &str) -> (TempDir, String) {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("users.acl");
    fs::write(&path, users).unwrap();
    (dir, format!("--aclfile {}", path.display()))
}

fn apply(cluster: &Cluster, users: &str) {
    let (_dir, flag) = acl_file(users);
    Process::start(&format!("users apply {flag} --join {} {SECRET}", cluster.join())).succeeds();
}

/// Waits until the process knows the user.
fn logged_in(port: u16, credentials: &str) -> Client {
    let mut client = Client::connect(port);
    wait_for(|| client.call(&format!("AUTH {credentials}")), "+OK");
    client
}

/// A request of the right length in which every key is `1`.
fn request(spec: &Spec) -> String {
    let fillers = spec.arity.unsigned_abs() as usize - spec.name.split('|').count();
    match spec.name {
        "xread" => "XREAD STREAMS 1 1".into(),
        "xreadgroup" => "XREADGROUP GROUP 1 1 STREAMS 1 1".into(),
        name => {
            name.replace('|', " ")
                + &" 1".repeat(fillers + usize::from(spec.arity < 0 && spec.has_movable_keys()))
        }
    }
}

fn walk_the_command_table(port: u16) {
    let (mut app, mut one, mut idle) =
        (logged_in(port, "app apple"), logged_in(port, "one 1"), logged_in(port, "idle 1"));
    let (mut stranger, mut with_keys) = (Client::connect(port), 0);
    let open: Vec<_> =
        command::all().iter().filter(|spec| spec.is(Flags::NO_AUTH)).map(|spec| spec.name).collect();
    assert_eq!(open, ["hello", "auth", "peer.auth", "quit", "reset"]);
    let is_container = |spec: &Spec| spec.arity == -2 && spec.subcommands().next().is_some();
    for spec in command::all().iter().filter(|spec| !open.contains(&spec.name) && !is_container(spec)) {
        let request = request(spec);
        assert_eq!(stranger.call(&request), NO_AUTH, "{request}");
        assert_eq!(
            idle.call(&request),
            format!("-NOPERM User idle has no permissions to run the '{}' command", spec.name)
        );
        if spec.keys.iter().any(|keys| keys.access != "not_key") {
            assert_eq!(app.call(&request), NO_KEY, "{request}");
            assert!(spec.is(Flags::BLOCKING) || !one.call(&request).starts_with("-NOPERM"), "{request}");
            with_keys += 1;
        }
    }
    assert!(with_keys > 200, "{with_keys}");
    assert!(stranger.call("HELLO 3").starts_with("-NOAUTH HELLO must"));
    assert!(stranger.call(&format!("PEER.AUTH PROOF {}", "0".repeat(64))).starts_with('-'));
    stranger.transcript(&format!(
        "AUTH app pear => -WRONGPASS invalid username-password pair or user is disabled.
         CLIENT CAPA router => {NO_AUTH}"
    ));
    assert!(stranger.call("HELLO 2 AUTH app apple").contains("proto :2"));
    stranger.transcript(&format!(
        "CLIENT CAPA router => +OK
         GET other          => {NO_KEY}
         ACL WHOAMI         => app
         PUBLISH other x    => -NOPERM No permissions to access a channel
         MULTI              => +OK
         SET other 1        => {NO_KEY}
         EXEC               => -EXECABORT Transaction discarded because of previous errors.
         RESET              => +RESET
         GET app:1          => {NO_AUTH}"
    ));
}

/// Scripts that reach for a key which they have not declared.
fn check_scripts(port: u16) {
    let (mut app, mut root) = (logged_in(port, "app apple"), logged_in(port, "root"));
    let reach = |key: &str| format!("EVAL return(redis.pcall('get','{key}')) 1 app:{{a}}");
    let refused = "-ERR ACL failure in script: No permissions to access a key";
    for database in [0, 3] {
        root.transcript(&format!("SELECT {database} => +OK\n MSET {{a}} hidden app:{{a}} own => +OK"));
        app.transcript(&format!("SELECT {database} => +OK"));
        assert_eq!([app.call(&reach("{a}")), root.call(&reach("{a}"))], [refused, "hidden"]);
        assert_eq!(app.call(&reach("app:{a}")), "own");
        assert_eq!(app.pipeline(["MULTI".into(), reach("{a}"), "EXEC".into()])[2], format!("[{refused}]"));
    }
    app.transcript(
        "EVAL return{redis.acl_check_cmd('get','x'),redis.acl_check_cmd('get',KEYS[1])} 1 app:1 => [$-1 :1]",
    );
    root.transcript("AUTH app apple => +OK");
    assert_eq!(root.call(&reach("{a}")), refused);
}

#[test]
fn a_node_refuses_every_command_and_key_that_a_user_lacks() {
    let (_dir, flag) = acl_file(USERS);
    let server = Server::start(&flag);
    walk_the_command_table(server.port());
    check_scripts(server.port());
    let log = logged_in(server.port(), "root").call("ACL LOG 1");
    assert!(log.contains("reason key context lua object {a} username app"), "{log}");
}

#[test]
fn a_change_of_rights_ends_the_connections_that_had_the_old_ones() {
    let server = Server::start("--requirepass root");
    let mut root = logged_in(server.port(), "root");
    root.transcript(
        "CONFIG SET slowlog-log-slower-than 0 => +OK\n ACL SETUSER app on >apple ~* &* +@all => +OK",
    );
    let [mut listener, mut waiter] = [(); 2].map(|()| logged_in(server.port(), "app apple"));
    listener.transcript("SUBSCRIBE news => [subscribe news :1]");
    waiter.send("BLPOP jobs 0");
    root.transcript("ACL SETUSER app resetpass >pear => +OK\n PUBLISH news 1 => :1");
    assert_eq!(listener.receive().unwrap(), "[message news 1]");
    assert!(root.call("CLIENT LIST TYPE pubsub").contains(" user=app "));
    root.transcript("ACL SETUSER app resetchannels => +OK");
    root.call("PUBLISH news 2");
    assert_eq!([listener.receive(), waiter.receive()], [None, None]);

    root.call("CONFIG SET requirepass apple");
    let shown = ["SLOWLOG GET -1", "CONFIG GET *", "ACL LIST", "ACL LOG"].map(|it| root.call(it)).concat();
    assert!(["apple", "pear", "root"].iter().all(|secret| !shown.contains(secret)), "{shown}");
}

#[test]
fn a_stranger_may_send_little_and_a_browser_nothing() {
    let server = Server::start("--requirepass root");
    let mut stranger = server.client();
    stranger.send_bytes(format!("*2\r\n$4\r\nAUTH\r\n$100000\r\n{}", "x".repeat(17 << 10)));
    assert!(stranger.receive().is_none_or(|reply| reply.contains("16 KiB")));
    assert_eq!(stranger.receive(), None);
    let mut eager = server.client();
    assert_eq!(eager.pipeline(["AUTH root".into(), format!("SET big {}", "x".repeat(1 << 20))]), ["+OK"; 2]);

    eager.transcript(&format!(
        "COMMAND INFO{} => -ERR COMMAND INFO takes at most 1024 names",
        " acl".repeat(1025)
    ));

    let mut browser = server.client();
    browser.send_bytes("POST / HTTP/1.1\r\nHost: localhost\r\n\r\nAUTH root\r\nDEL big\r\n");
    assert!(browser.receive().unwrap().ends_with("not HTTP"));
    assert_eq!((browser.receive(), eager.call("EXISTS big")), (None, ":1".into()));
}

#[test]
fn no_role_listens_beyond_loopback_without_credentials() {
    let (dir, open) = acl_file("user default on nopass +get");
    // The address is reserved for documentation, and each role stops before it listens.
    for (role, remedy) in [
        ("node".into(), "give --requirepass-file FILE"),
        ("up".into(), "give --requirepass-file FILE"),
        (format!("node {open}"), "the user default needs no password"),
        ("node --join 127.0.0.1:1".into(), "--cluster-secret-file"),
        ("router --join 127.0.0.1:1".into(), "--cluster-secret-file"),
        (format!("sentinel --dir {}", dir.path().display()), "--cluster-secret-file"),
    ] {
        let message = Process::start(&format!("{role} --port 7000 --bind 192.0.2.1")).fails();
        assert!(message.contains(remedy) && message.contains("--insecure"), "{message}");
    }
    let message = Process::start("node --port 7000 --bind 192.0.2.1 --insecure").fails();
    assert!(message.contains("this machine has no such address"), "{message}");
}

#[test]
fn commands_and_the_http_port_take_a_password() {
    let (ports, dir) = (Ports::claim(), TempDir::new().unwrap());
    let (password, backup) = (dir.path().join("password"), dir.path().join("all.seawall"));
    fs::write(&password, "\u{feff}root\r\n").unwrap();
    let (password, backup) = (password.display(), backup.display());
    let server = Server::start(&format!("--requirepass-file {password} --http-port {}", ports.at(0)));
    logged_in(server.port(), "root").transcript("SET a 1 => +OK");
    for command in [
        "keys --big --node".into(),
        format!("export {backup} --from"),
        format!("import {backup} --replace --to"),
    ] {
        let command = format!("{command} {}", address(server.port()));
        assert!(Process::start(&command).fails().contains("give --password-file"));
        Process::start(&format!("{command} --password-file {password}")).succeeds();
    }
    // These are `default:root` and `default:toor`.
    let [right, wrong] =
        ["ZGVmYXVsdDpyb290", "ZGVmYXVsdDp0b29y"].map(|it| format!("Authorization: Basic {it}\r\n"));
    let requests = [("/healthz", ""), ("/other", ""), ("/other", &wrong), ("/other", &right)];
    assert_eq!(
        requests.map(|(path, header)| http_status_with(ports.at(0), path, header)),
        [200, 401, 401, 404]
    );
}

#[test]
fn a_cluster_enforces_its_users_on_every_port_and_copy() {
    let mut cluster = Cluster::with_flags(3, 0, SECRET);
    for name in ["node-0", "node-1", "node-2"] {
        let port = cluster.take_port();
        cluster.add_node_with(name, port, "--hot-key-reads 5");
    }
    let (status, router) = (cluster.whole(), cluster.add_router("splitter", "--threads 1 --hot-key-reads 5"));
    Client::connect(router).transcript(&format!("PING => {NO_AUTH}"));
    apply(&cluster, USERS);
    walk_the_command_table(router);
    check_scripts(router);

    let sentinel = cluster.port("sentinel-a");
    Client::connect(sentinel).transcript(&format!("SENTINEL MASTERS => {NO_AUTH}\n INFO => {NO_AUTH}"));
    assert!(logged_in(sentinel, "idle 1").call("INFO").starts_with("-NOPERM"));
    assert!(logged_in(sentinel, "root").call("INFO").contains("sentinel"));
    for (flags, cause) in
        [("", "needs the cluster secret"), ("--cluster-secret fedcba9876543210", "another cluster secret")]
    {
        let message = Process::start(&format!("cluster status --join {} {flags}", cluster.join())).fails();
        assert!(message.contains(cause), "{message}");
    }

    let (key, value) = (key_in(0, "hot"), "v".repeat(64 << 10));
    let (get, mut owner) = (format!("GET {key}"), logged_in(cluster.port(status.primary(0)), "root"));
    assert_eq!(owner.call(&format!("SET {key} {value}")), "+OK");
    let mut routed = logged_in(router, "root");
    wait_until(
        || {
            let replies = Vec::from_iter((0..20).map(|_| (routed.call(&get), owner.call(&get)).1));
            let holder =
                replies.iter().find(|it| it.starts_with("-ASK"))?.rsplit(':').next()?.parse().ok()?;
            let read_as = |user| logged_in(holder, user).pipeline(["ASKING".into(), get.clone()]).remove(1);
            assert_eq!([read_as("app apple"), logged_in(router, "app apple").call(&get)], [NO_KEY; 2]);
            (read_as("root") == value && owner.call("MEMORY HOTKEYS").contains("splitter")).then_some(())
        },
        Option::is_some,
    );
    assert!(owner.call("ACL SETUSER app off").contains("seawall users apply"));
    assert!(!owner.call("BACKUP.HEAD").contains("user app"));
    Process::start(&format!("keys --hot --join {} {SECRET}", cluster.join())).succeeds();

    let mut listener = logged_in(router, "app apple");
    listener.transcript("SUBSCRIBE news => [subscribe news :1]");
    apply(&cluster, "user default on >root ~* &* +@all");
    assert_eq!((listener.receive(), routed.call("PING")), (None, "+PONG".into()));
}

#[test]
fn up_takes_a_password_and_makes_a_secret() {
    let ports = Ports::claim();
    let up =
        Process::start(&format!("up --port {} --shards 1 --threads 1 --requirepass hunter2", ports.at(0)));
    let summary = wait_until(|| up.stdout(), |text| text.ends_with("ready\n"));
    for port in [0, 1, 2, 5, 6].map(|index| ports.at(index)) {
        Client::connect(port).transcript(&format!("PING => {NO_AUTH}"));
    }
    logged_in(ports.at(0), "hunter2").transcript("SET a 1 => +OK\n WAIT 1 0 => :1");
    Process::start(
        summary.lines().find_map(|line| line.strip_prefix("To see the cluster: seawall")).unwrap(),
    )
    .succeeds();
    assert!(!(summary + &up.stderr()).contains("hunter2"));
}
