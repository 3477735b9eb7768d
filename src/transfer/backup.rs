//! The file of a native backup, which `docs/migrating.md` specifies.

use std::io::{self, Read, Write};

use seawall_rdb::{CHECKSUM, damaged};
use seawall_wire::database::{DATABASES, Database};

pub const MAGIC: &[u8] = b"SEAWALL-BACKUP";
const VERSION: u16 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Block {
    Rules,
    Library,
    Script,
    Keys,
    End,
}

const BLOCKS: [Block; 5] = [Block::Rules, Block::Library, Block::Script, Block::Keys, Block::End];

pub fn write_header(out: &mut impl Write) -> io::Result<()> {
    out.write_all(&[MAGIC, &VERSION.to_le_bytes()].concat())
}

/// A block holds its own offset, so that none can go missing or change places unnoticed.
pub fn write_block(
    out: &mut impl Write,
    offset: u64,
    block: Block,
    database: Database,
    body: &[u8],
) -> io::Result<()> {
    let head =
        [&[block as u8, database][..], &offset.to_le_bytes(), &(body.len() as u64).to_le_bytes()].concat();
    [&head, body, &checksum(&head, body)].into_iter().try_for_each(|part| out.write_all(part))
}

fn checksum(head: &[u8], body: &[u8]) -> [u8; 8] {
    let mut digest = CHECKSUM.digest();
    digest.update(head);
    digest.update(body);
    digest.finalize().to_le_bytes()
}

/// Visits every block before the last. `offset` follows the start of the present one.
pub fn read(
    mut file: impl Read,
    offset: &mut u64,
    mut visit: impl FnMut(Block, Database, &[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut fill = |bytes: &mut Vec<u8>, len: u64| {
        bytes.clear();
        if (&mut file).take(len).read_to_end(bytes)? as u64 == len {
            Ok(len)
        } else {
            Err(damaged("it is cut short"))
        }
    };
    let (mut head, mut body, mut sum) = Default::default();
    *offset = fill(&mut head, MAGIC.len() as u64 + 2)?;
    let version = u16::from_le_bytes([head[MAGIC.len()], head[MAGIC.len() + 1]]);
    anyhow::ensure!(
        version == VERSION,
        "it is a backup of version {version}, and this Seawall reads {VERSION}"
    );
    loop {
        let head_len = fill(&mut head, 18)?;
        let [at, len] = [0, 1].map(|index| u64::from_le_bytes(head[2..].as_chunks().0[index]));
        let block = BLOCKS
            .get(usize::from(head[0]))
            .filter(|_| at == *offset && usize::from(head[1]) < DATABASES && len < 1 << 32);
        let block = *block.ok_or_else(|| damaged("a block's head is malformed"))?;
        let whole = head_len + fill(&mut body, len)? + fill(&mut sum, 8)?;
        anyhow::ensure!(sum == checksum(&head, &body), "a block's checksum does not match");
        if block == Block::End {
            return Ok(());
        }
        visit(block, head[1], &body)?;
        *offset += whole;
    }
}
