//! Why a command ends early, which decides its exit status.

use std::io;

use tributary_spi::ErrorCode;

#[derive(Debug)]
pub enum Failure {
    /// The command line or the config is wrong.
    Usage(String),
    /// A statement failed, or the work could not be done.
    Run(String),
    /// Whoever read the results has had enough, as `head` does. That is no error.
    OutputClosed,
}

impl From<tributary_spi::Error> for Failure {
    fn from(error: tributary_spi::Error) -> Self {
        let message = format!("{}: {error}", error.code.name());
        match error.code {
            ErrorCode::ConfigurationInvalid => Self::Usage(message),
            _ => Self::Run(message),
        }
    }
}

impl From<tributary_client::Error> for Failure {
    fn from(error: tributary_client::Error) -> Self {
        Self::Run(error.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Run(error.to_string())
    }
}
