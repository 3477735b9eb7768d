use super::*;
use crate::command;
use crate::peer::codec;
use crate::resp::OwnedArgs;

#[track_caller]
fn expect(rules: &str, allowed: &[&str], refused: &[&str]) {
    let users = Users::parse(&format!("user app on nopass {rules}")).unwrap();
    assert_eq!(codec::decode::<Users>(&codec::encode(&users)).unwrap(), users);
    for (lines, expected) in [(allowed, true), (refused, false)] {
        for line in lines {
            let request: OwnedArgs = line.split(' ').collect();
            let outcome =
                users.get("app").unwrap().check(command::resolve(request.args()).unwrap(), request.args());
            assert_eq!(outcome.is_ok(), expected, "{rules}: {line}");
        }
    }
}

#[test]
fn later_rules_for_commands_override_earlier_ones() {
    expect("~* +@all -@dangerous +info", &["GET a", "INFO"], &["KEYS *", "CONFIG GET a", "ACL LIST"]);
    expect("~* +@read -get", &["MGET a"], &["GET a", "SET a 1", "EVAL_RO x 0"]);
    expect("+client -client|kill", &["CLIENT ID"], &["CLIENT KILL a"]);
    expect("~* +get -@string +get", &["GET a"], &["MGET a"]);
}

#[test]
fn a_key_needs_a_pattern_with_the_access_that_the_request_uses() {
    expect("+@all ~a:* ~b?", &["MGET a:1 a: bc", "DBSIZE"], &["MGET a:1 a", "GET bcd", "RENAME a:1 c"]);
    expect(
        "+@all %R~r* %W~w*",
        &["GET r", "SET w 1", "COPY r w", "EXISTS r w", "DEL w"],
        &["SET r 1", "GET w", "SET w 1 GET", "INCR w", "COPY w r", "DEL r"],
    );
    expect("(+get ~a*) (+set ~b*)", &["GET a", "SET b 1"], &["GET b", "SET a 1"]);
}

#[test]
fn keys_that_a_request_does_not_name_need_all_keys() {
    let reaching = ["SORT a BY b*", "SORT_RO a GET b*", "BACKUP.SCAN 0", "ORIGIN.REJECTED"];
    expect("+@all ~a*", &["SORT a BY nosort GET #"], &reaching);
    expect("+@all ~a* %R~*", &reaching, &["SORT a STORE b"]);
}

#[test]
fn a_subscribed_pattern_must_be_one_of_the_users_own() {
    expect(
        "+@all &news.*",
        &["PUBLISH news.a x", "SSUBSCRIBE news.a", "PSUBSCRIBE news.*", "UNSUBSCRIBE other"],
        &["SPUBLISH other x", "SUBSCRIBE news.a other", "PSUBSCRIBE news.a*", "PSUBSCRIBE *"],
    );
}

#[test]
fn a_file_saved_on_windows_with_other_spacing_reads_like_a_clean_one() {
    let clean = Users::parse("user app on >pw ~a* +get\n").unwrap();
    assert_eq!(Users::parse("\u{feff}# ours\r\n\r\n  USER\tapp  ON >pw ~a* +GET \r\n").unwrap(), clean);
    assert_eq!(Users::parse("# ours\ruser app on >pw ~a* +get\r").unwrap(), clean);
    assert!(!clean.to_string().contains("pw") && clean.get(DEFAULT_USER).is_none());
}

#[test]
fn a_mistake_gives_its_line_and_no_password() {
    for (text, cause) in [
        ("\nuser a +gte", "line 2: Error in ACL SETUSER modifier '+gte': Unknown command"),
        ("user a on hunter2", "line 1: Error in ACL SETUSER modifier number 2: Syntax error"),
        ("user a <hunter2", "line 1: Error in ACL SETUSER modifier number 1: The password you"),
        ("user a >hunter2\u{a0}on", "line 1: the character U+00A0"),
        ("usr a >hunter2", "line 1: expected `user`"),
        ("user a (+get", "line 1: Unmatched parenthesis"),
        ("user a\nuser a", "line 2: the user a is listed twice"),
        ("# nobody\n", "it lists no user"),
    ] {
        let message = Users::parse(text).unwrap_err();
        assert!(message.starts_with(cause) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn another_releases_commands_do_not_make_the_users_unreadable() {
    let users = Users::try_from("user a on +@all -fly".to_owned()).unwrap();
    assert_eq!(users.to_string(), "user a on resetchannels +@all -fly\n");
}
