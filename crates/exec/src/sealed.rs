//! Hides a value's type from the compiler's proofs of `Send` and `Sync`.
//!
//! It would walk all of DataFusion's plan types anew for each async trait method that can reach one
//! through a field: minutes of build time. So a long-lived struct keeps its plans and expressions sealed.

use std::ops::Deref;

pub struct Sealed<T>(Box<dyn Deref<Target = T> + Send + Sync>);

impl<T: Send + Sync + 'static> Sealed<T> {
    pub fn new(value: T) -> Self {
        Self(Box::new(Box::new(value)))
    }
}

impl<T: Default + Send + Sync + 'static> Default for Sealed<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Deref for Sealed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
