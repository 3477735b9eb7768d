"""HyperLogLog. The comparison decodes each value's registers from Redis's byte format."""

GRAMMAR = r"""
key = @hll

8:PFADD key [member...] [member...]
2:PFADD @hll:big 0~999999*
5:PFCOUNT key...
3:PFMERGE key [key...]
(GET | DEL) key
SET @damaged:0 ('HYLL' | 'HYLL\x07<long>' | 'HYLL\x00<long>'); (PFCOUNT | PFADD | PFMERGE) same
"""
