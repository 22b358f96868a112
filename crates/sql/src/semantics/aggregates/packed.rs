//! An aggregate's state as bytes, on its way to another stage or to disk.

pub(super) type Bytes = Box<[u8]>;

pub(super) trait Packed: Sized {
    fn pack(&self, out: &mut Vec<u8>);

    /// Reads from the front of `input`. Gives `None` if that ends too soon.
    fn unpack(input: &mut &[u8]) -> Option<Self>;

    /// The memory that this points to. It is asked for each row, so it must not walk a collection.
    fn heap_size(&self) -> usize {
        0
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Packed for $number {
            fn pack(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }

            fn unpack(input: &mut &[u8]) -> Option<Self> {
                let (bytes, rest) = input.split_first_chunk()?;
                *input = rest;
                Some(Self::from_le_bytes(*bytes))
            }
        }
    )*};
}

numbers!(u8, u16, u32, u64, i64, f64);

/// Packs each field of a struct in turn.
macro_rules! packed_fields {
    ($name:ty { $($field:ident),* }) => {
        impl Packed for $name {
            fn pack(&self, out: &mut Vec<u8>) {
                $(self.$field.pack(out);)*
            }

            fn unpack(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Packed::unpack(input)?),* })
            }

            fn heap_size(&self) -> usize {
                [$(self.$field.heap_size()),*].into_iter().sum()
            }
        }
    };
}

pub(super) use packed_fields;

impl Packed for usize {
    fn pack(&self, out: &mut Vec<u8>) {
        (*self as u64).pack(out);
    }

    fn unpack(input: &mut &[u8]) -> Option<Self> {
        u64::unpack(input)?.try_into().ok()
    }
}

impl Packed for Bytes {
    fn pack(&self, out: &mut Vec<u8>) {
        self.len().pack(out);
        out.extend_from_slice(self);
    }

    fn unpack(input: &mut &[u8]) -> Option<Self> {
        let length = usize::unpack(input)?;
        input.split_off(..length).map(Self::from)
    }

    fn heap_size(&self) -> usize {
        self.len()
    }
}

impl<T: Packed> Packed for Vec<T> {
    fn pack(&self, out: &mut Vec<u8>) {
        self.len().pack(out);
        self.iter().for_each(|item| item.pack(out));
    }

    fn unpack(input: &mut &[u8]) -> Option<Self> {
        (0..usize::unpack(input)?)
            .map(|_| T::unpack(input))
            .collect()
    }

    fn heap_size(&self) -> usize {
        self.capacity() * size_of::<T>()
    }
}

impl<T: Packed> Packed for Option<T> {
    fn pack(&self, out: &mut Vec<u8>) {
        out.push(self.is_some().into());
        if let Some(value) = self {
            value.pack(out);
        }
    }

    fn unpack(input: &mut &[u8]) -> Option<Self> {
        match u8::unpack(input)? {
            0 => Some(None),
            _ => T::unpack(input).map(Some),
        }
    }

    fn heap_size(&self) -> usize {
        self.as_ref().map_or(0, T::heap_size)
    }
}
