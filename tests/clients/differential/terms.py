"""The terms that every family shares.

Lifetimes are over already or last more than a day, and relative ones are hours apart,
so that no reply depends on which server ran a command first.
"""

from differential.grammar import STRANGER, Command, Draw, Family, Term

# 2100-01-01. Absolute deadlines are drawn from here on, and relative ones end before it.
FAR_SECONDS = 4102444800
# On both sides of the sizes at which a value changes its encoding.
LONG = (44, 45, 63, 64, 65, 127, 128, 255, 256, 257, 1000, 2040, 2047, 2048, 2049, 4097)
HUGE = (8193, 16384, 65535, 65536, 65537, 140000)


def filler(sizes: tuple[int, ...]) -> Term:
    def term(draw: Draw) -> Command:
        size = draw.random.choice(sizes)
        return [(b"0123456789abcdef\x00\xff\r\n-" * (size // 21 + 1))[:size]]

    return term


def twin(draw: Draw) -> Command:
    """Another key of the first key's pool."""
    return draw.pool_key(draw.keys[0].removeprefix(draw.prefix).split(b":")[0])


def by_size(small: Term, big: Term) -> Term:
    """Draws from a wider range after a pool's big key."""

    def term(draw: Draw) -> Command:
        is_big = draw.keys and draw.keys[-1].endswith(b":big")
        return (big if is_big and draw.random.random() < 0.8 else small)(draw)

    return term


TERMS = Family(
    rf"""
edge = 9223372036854775807 | -9223372036854775808 | 9223372036854775806 | -9223372036854775807
    | 9223372036854775808 | 2147483647 | 2147483648 | -2147483649 | 4294967296 | 4611686018427387904
unparsable = '' | 'x' | ' 1' | '1 ' | +1 | 01 | -0 | 1.5 | 1e2 | '1\x00' | 99999999999999999999
integer = 12:-3~10 | 3:-70000~70000 | 2:edge | unparsable
float = 8:-3~6 | 4:'<-3~6>.5' | 2:'<0~3>.25' | 0.1 | 1e3 | -2.5e-3 | 3.0 | .5
    | (0 | -0 | 'inf' | '-inf' | '+inf' | 'nan' | 1e308 | 1e-7 | 1e17 | 9007199254740993 | '' | ' 1' | '1x')
word = 12:('a' | 'b' | 'c' | 'd' | 'ab' | 'B') | 4:0~4 | '' | '\x00' | 'a\x00b' | '\xff\xfe' | 'a b\r\n'
value = 30:word | 6:integer | 3:float | 3:long
wide = 6:'m<0~3999>' | 2:0~3999
near_member = 20:word | edge | long
near_index = 20:-6~6 | -200~200 | edge | unparsable
far_index = 3:-3500~3500 | -520~520 | 2:-130~130
count = 14:0~5 | 2:100~600 | -1 | edge | unparsable
glob = '*' | '*a*' | '*:?' | '?' | '[a-c]*' | '*[^0]' | 'm1*' | '*\\:0' | '' | '*[' | 'a'
scan = (15:0 | 'x' | 18446744073709551616) {{[MATCH glob] [COUNT (6:10~600 | 1 | 0 | -1 | 'x')]}}
spent = 0 | -1 | -9223372036854775808 | 9223372036854775807 | 'x' | '' | 1.5
seconds = 5:'<10~99999>0000' | spent | 9223372036854775
milliseconds = 5:'<10~99999>0000000' | spent
at_seconds = 5:'{FAR_SECONDS // 10}<0~3>' | 1 | spent
at_milliseconds = 5:'{FAR_SECONDS}<0~3>01' | 1 | spent
lifetime = EX seconds | PX milliseconds | EXAT at_seconds | PXAT at_milliseconds
any = 3:@string | @hash | @list | @set | @zset | @stream
""",
    {
        "long": filler(LONG),
        "huge": filler(HUGE),
        "same": lambda draw: [draw.keys[0]],
        "twin": twin,
        "stranger": lambda draw: draw.key(STRANGER),
        "prefix": lambda draw: [draw.prefix],
        "command": lambda draw: draw.nested(False),
        "scriptable": lambda draw: draw.nested(True),
    },
).terms
TERMS["member"] = by_size(TERMS["near_member"], TERMS["wide"])
TERMS["index"] = by_size(TERMS["near_index"], TERMS["far_index"])
