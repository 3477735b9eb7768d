"""Places. Only one member goes to the map's edges, as the order at equal distances is unspecified.

Redis's searches go wrong exactly on the map's northern and eastern edges, so none touches those.
"""

GRAMMAR = r"""
key = @geo
point = 12.0~15.0 37.0~39.0
rim = (180 | -180 | 0 | 180.1 | 'x') (85.05112878 | -85.05112878 | 0 | 85.06 | 'nan')
verge = (179.9999 | -180 | 0 | 180.1 | 'x') (85.0511 | -85.05112878 | 0 | 85.06 | 'nan')
centre = 12:point | -180.0~180.0 -85.0~85.0 | verge
unit = 16:'km' | 'm' | 'mi' | 'ft' | KM | 'yd'
length = 24:1~300 | 0.0~50.0 | 2:1000~400000 | 0 | -1 | 'x'
limit = COUNT (6:1~5 | count)
listing = {[WITHCOORD] [WITHDIST] [WITHHASH] [limit [ANY]] [ASC | DESC]}
storing = {[limit] [ASC | DESC] (STORE | STOREDIST) @found:0}
origin = FROMMEMBER member | FROMLONLAT centre
shape = BYRADIUS length unit | BYBOX length length unit

6:GEOADD key {[NX | XX] [CH]} (point member)...
GEOADD key (NX | XX | CH)... -180.0~180.0 -85.0~85.0 member
GEOADD key (-180 | 0) (-85.05112878 | 0) 'rim'
GEOADD @rim rim 'rim' point 'a'; (GEOPOS same 'rim' | GEOHASH same 'rim' | GEODIST same 'a' 'rim')
GEOADD @geo:big (point wide)*
ZREM key member...
2:(GEOPOS | GEOHASH) key [member | 'rim'] member...
2:GEODIST key member (4:member | 'rim') [unit]
3:(GEORADIUS | GEORADIUS_RO) key centre length unit (4:listing | storing)
3:(GEORADIUSBYMEMBER | GEORADIUSBYMEMBER_RO) key member length unit (4:listing | storing)
6:GEOSEARCH key {origin shape} listing
GEOSEARCH key (origin | shape | ANY | STOREDIST)...
3:GEOSEARCHSTORE @found:0 key {origin shape [limit] [ASC | DESC] [STOREDIST]}
GEORADIUS key point 100 'km' WITHDIST STORE @found:0
"""
