commands! {
    /// Lua scripts and functions.
    ScriptCommand => |member| Command::Script(member);

    Eval       "eval"        -3  [counted(2, 1, "RW access update")]  [NOSCRIPT STALE ROAMING MAY_WRITE]  "scripting";
    EvalSha    "evalsha"     -3  [counted(2, 1, "RW access update")]  [NOSCRIPT STALE ROAMING MAY_WRITE]  "scripting";
    FCall      "fcall"       -3  [counted(2, 1, "RW access update")]  [NOSCRIPT STALE ROAMING MAY_WRITE]  "scripting";
    EvalRo     "eval_ro"     -3  [counted(2, 1, "RO access")]         [READONLY NOSCRIPT STALE ROAMING]   "scripting";
    EvalShaRo  "evalsha_ro"  -3  [counted(2, 1, "RO access")]         [READONLY NOSCRIPT STALE ROAMING]   "scripting";
    FCallRo    "fcall_ro"    -3  [counted(2, 1, "RO access")]         [READONLY NOSCRIPT STALE ROAMING]   "scripting";

    ScriptLoad       "script|load"        3  []  [NOSCRIPT STALE]          "scripting" Shards(AllOk);
    ScriptExists     "script|exists"     -3  []  [NOSCRIPT]                "scripting" Shards(And);
    ScriptFlush      "script|flush"      -2  []  [NOSCRIPT]                "scripting" Shards(AllOk);
    ScriptKill       "script|kill"        2  []  [NOSCRIPT ALLOW_BUSY]     "scripting" Shards(OneOk);
    FunctionLoad     "function|load"     -3  []  [WRITE DENYOOM NOSCRIPT]  "scripting" Shards(AllOk);
    FunctionDelete   "function|delete"    3  []  [WRITE NOSCRIPT]          "scripting" Shards(AllOk);
    FunctionFlush    "function|flush"    -2  []  [WRITE NOSCRIPT]          "scripting" Shards(AllOk);
    FunctionRestore  "function|restore"  -3  []  [WRITE DENYOOM NOSCRIPT]  "scripting" Shards(AllOk);
    FunctionList     "function|list"     -2  []  [NOSCRIPT]                "scripting";
    FunctionDump     "function|dump"      2  []  [NOSCRIPT]                "scripting";
    BackupHead       "backup.head"        1  []  [NOSCRIPT DANGEROUS]      "scripting";
    FunctionStats    "function|stats"     2  []  [NOSCRIPT ALLOW_BUSY]     "scripting";
    FunctionKill     "function|kill"      2  []  [NOSCRIPT ALLOW_BUSY]     "scripting" Shards(OneOk);
}
