//! The part of Python's pickle protocol that PyTorch writes. Reading only builds data: where
//! Python would call something, the call itself is the result.

use rustc_hash::FxHashMap;

use super::Saved;

const MAX_ITEMS: usize = 2_000_000;
/// For the arguments of a call, and the length of its callee's name. Both are copied.
const MAX_CALL_SIZE: usize = 1024;

/// Items refer to each other by their positions, so that what the pickle shares stays shared.
#[derive(Default)]
pub struct Pickle {
    pub items: Vec<Item>,
}

pub enum Item {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(String),
    Tuple(Vec<usize>),
    List(Vec<usize>),
    Dict(Vec<(usize, usize)>),
    Global(String),
    /// A call of a function, or an object of a class with its `state`.
    Call {
        callee: String,
        arguments: Vec<usize>,
        state: Option<usize>,
    },
    /// Names something outside the pickle.
    Persistent(usize),
    /// Put in place of the call that would rebuild it.
    Tensor(Saved),
}

impl Pickle {
    pub fn add(&mut self, item: Item) -> usize {
        self.items.push(item);
        self.items.len() - 1
    }

    /// Adds the items of one more pickle, and returns its root.
    pub fn read(&mut self, bytes: &[u8]) -> Result<usize, String> {
        let mut reader =
            Reader { pickle: self, rest: bytes, stack: vec![], marks: vec![], memo: FxHashMap::default() };
        loop {
            let offset = bytes.len() - reader.rest.len();
            let step = match reader.take(1) {
                Some(b".") => return reader.stack.pop().ok_or_else(|| "a pickle is empty".into()),
                Some(&[opcode]) => reader.step(opcode),
                _ => None,
            };
            step.ok_or_else(|| format!("a pickle cannot be read at byte {offset}"))?;
            if reader.pickle.items.len() > MAX_ITEMS {
                return Err(format!("its pickles are past the limit of {MAX_ITEMS} items"));
            }
        }
    }

    /// Looks through the calls that only tell TorchScript a container's type.
    pub fn untagged(&self, id: usize) -> &Item {
        match &self.items[id] {
            Item::Call { callee, arguments, .. } if callee.starts_with("torch.jit._pickle.") => {
                &self.items[arguments.first().copied().unwrap_or(id)]
            }
            item => item,
        }
    }

    pub fn text(&self, id: usize) -> Option<&str> {
        match &self.items[id] {
            Item::Str(text) | Item::Global(text) => Some(text),
            _ => None,
        }
    }

    pub fn size(&self, id: usize) -> Option<usize> {
        match self.items[id] {
            Item::Int(value) => value.try_into().ok(),
            _ => None,
        }
    }

    pub fn tuple(&self, id: usize) -> Option<&[usize]> {
        match &self.items[id] {
            Item::Tuple(items) => Some(items),
            _ => None,
        }
    }
}

struct Reader<'a> {
    pickle: &'a mut Pickle,
    rest: &'a [u8],
    stack: Vec<usize>,
    marks: Vec<usize>,
    memo: FxHashMap<usize, usize>,
}

impl<'a> Reader<'a> {
    fn step(&mut self, opcode: u8) -> Option<()> {
        let item = match opcode {
            b'N' => Item::None,
            0x88 | 0x89 => Item::Bool(opcode == 0x88),
            b'K' => Item::Int(self.unsigned(1)? as i64),
            b'M' => Item::Int(self.unsigned(2)? as i64),
            b'J' => Item::Int(self.signed(4)?),
            0x8a => Item::Int(self.unsigned(1).and_then(|width| self.signed(width))?),
            b'G' => Item::Float(f64::from_be_bytes(self.take(8)?.try_into().ok()?)),
            b'X' | b'T' => Item::Str(
                String::from_utf8_lossy(self.unsigned(4).and_then(|length| self.take(length))?).into(),
            ),
            b'c' => Item::Global(format!("{}.{}", self.line()?, self.line()?)),
            b')' => Item::Tuple(vec![]),
            0x85..=0x87 => Item::Tuple(self.last(usize::from(opcode - 0x84))?),
            b't' => Item::Tuple(self.since_mark()?),
            b']' => Item::List(vec![]),
            b'l' => Item::List(self.since_mark()?),
            b'}' => Item::Dict(vec![]),
            b'Q' => Item::Persistent(self.stack.pop()?),
            b'R' | 0x81 => {
                let (arguments, callee) = (self.stack.pop()?, self.stack.pop()?);
                // An enum's value stands there without a tuple around it.
                let arguments = self.pickle.tuple(arguments).map_or(vec![arguments], Vec::from);
                let callee =
                    self.pickle.text(callee).filter(|name| name.len() + arguments.len() <= MAX_CALL_SIZE)?;
                match callee {
                    "collections.OrderedDict" if arguments.is_empty() => Item::Dict(vec![]),
                    _ => Item::Call { callee: callee.into(), arguments, state: None },
                }
            }
            _ => return self.edit(opcode),
        };
        self.stack.push(self.pickle.add(item));
        Some(())
    }

    /// The opcodes that make no new item.
    fn edit(&mut self, opcode: u8) -> Option<()> {
        match opcode {
            0x80 => drop(self.take(1)?),
            b'(' => self.marks.push(self.stack.len()),
            b'q' | b'r' => {
                let slot = self.unsigned(if opcode == b'q' { 1 } else { 4 })?;
                self.memo.insert(slot, *self.stack.last()?);
            }
            b'h' | b'j' => {
                let slot = self.unsigned(if opcode == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&slot)?);
            }
            b'a' | b'b' | b'e' | b's' | b'u' => {
                let added = match opcode {
                    b'a' | b'b' => self.last(1)?,
                    b's' => self.last(2)?,
                    _ => self.since_mark()?,
                };
                match (opcode, &mut self.pickle.items[*self.stack.last()?]) {
                    (b'a' | b'e', Item::List(items)) => items.extend(added),
                    (b's' | b'u', Item::Dict(entries)) => {
                        entries.extend(added.chunks_exact(2).map(|pair| (pair[0], pair[1])))
                    }
                    (b'b', Item::Call { state, .. }) => *state = Some(added[0]),
                    // A state dict notes the versions of its modules there.
                    (b'b', Item::Dict(_)) => {}
                    _ => return None,
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }

    fn unsigned(&mut self, width: usize) -> Option<usize> {
        Some(self.take(width)?.iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte)))
    }

    fn signed(&mut self, width: usize) -> Option<i64> {
        let bytes = self.take(width).filter(|_| width <= 8)?;
        let sign = -i64::from(bytes.last().is_some_and(|&byte| byte >= 0x80));
        Some(bytes.iter().rev().fold(sign, |value, &byte| value << 8 | i64::from(byte)))
    }

    fn line(&mut self) -> Option<&'a str> {
        let line = self.take(self.rest.iter().position(|&byte| byte == b'\n')? + 1)?;
        Some(std::str::from_utf8(line).ok()?.trim_end())
    }

    fn last(&mut self, count: usize) -> Option<Vec<usize>> {
        Some(self.stack.split_off(self.stack.len().checked_sub(count)?))
    }

    fn since_mark(&mut self) -> Option<Vec<usize>> {
        let mark = self.marks.pop()?;
        self.last(self.stack.len().checked_sub(mark)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALL: &[u8] = b"\x80\x02cos\nsystem\nq\x00(\x8a\x05\x00\x00\x00\x00\xffJ\xfe\xff\xff\xfftR.";

    #[test]
    fn a_call_is_data() {
        let mut pickle = Pickle::default();
        let root = pickle.read(CALL).unwrap();
        let Item::Call { callee, arguments, .. } = &pickle.items[root] else { panic!("not a call") };
        assert_eq!(callee, "os.system");
        assert!(matches!(
            [&pickle.items[arguments[0]], &pickle.items[arguments[1]]],
            [Item::Int(-4_294_967_296), Item::Int(-2)]
        ));
    }

    #[test]
    fn every_truncation_is_an_error() {
        assert!((0..CALL.len()).all(|length| Pickle::default().read(&CALL[..length]).is_err()));
    }
}
