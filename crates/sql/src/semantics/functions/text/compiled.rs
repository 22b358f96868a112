//! Compiles a pattern, path or format once for all the rows in a run that share it.

use tributary_spi::Result;

pub struct Compiled<Source, T>(Option<(Source, T)>);

impl<Source: Copy + PartialEq, T> Compiled<Source, T> {
    pub fn new() -> Self {
        Self(None)
    }

    #[inline]
    pub fn get(
        &mut self,
        source: Source,
        compile: impl FnOnce(Source) -> Result<T>,
    ) -> Result<&mut T> {
        self.0.take_if(|(last, _)| *last != source);
        let (_, compiled) = match &mut self.0 {
            Some(entry) => entry,
            empty => empty.insert((source, compile(source)?)),
        };
        Ok(compiled)
    }
}
