//! Little-endian reads that stop at the end of the file.

/// The error is the rest of a sentence, which the caller starts with the field's name.
pub type Parsed<T> = Result<T, String>;

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Cursor<'a> {
        Cursor { bytes, position: 0 }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.bytes[self.position..]
    }

    pub fn take(&mut self, count: usize) -> Parsed<&'a [u8]> {
        let taken = self.rest().get(..count);
        let taken = taken
            .ok_or_else(|| format!("is cut off: the file is truncated at {} bytes", self.bytes.len()))?;
        self.position += count;
        Ok(taken)
    }

    pub fn array<const N: usize>(&mut self) -> Parsed<[u8; N]> {
        self.take(N).map(|bytes| bytes.as_chunks().0[0])
    }

    pub fn u32(&mut self) -> Parsed<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Parsed<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// How many things follow, each of `least_bytes` or more.
    pub fn count(&mut self, things: &str, least_bytes: usize) -> Parsed<usize> {
        let (count, left) = (self.u64()?, self.rest().len());
        usize::try_from(count).ok().filter(|&count| count <= left / least_bytes).ok_or_else(|| {
            format!("claims {count} {things}, but only {left} bytes follow: the file is truncated or corrupt")
        })
    }

    pub fn string(&mut self) -> Parsed<&'a [u8]> {
        let length = self.count("bytes", 1)?;
        self.take(length)
    }

    /// A metadata key or a tensor's name.
    pub fn name(&mut self) -> Parsed<&'a str> {
        match self.string()? {
            [] => Err("is empty".into()),
            name if name.len() > u16::MAX.into() => {
                Err(format!("has {} bytes, over the limit of 65535", name.len()))
            }
            name => str::from_utf8(name).map_err(|_| "is not UTF-8".into()),
        }
    }
}
