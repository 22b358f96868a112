//! Errors as PostgreSQL's clients read them.

use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use tributary_spi::{Error, ErrorCode, ErrorType};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct Failure {
    /// The SQLSTATE.
    state: &'static str,
    message: String,
    /// Counted in characters of the client's text, from 1.
    pub position: Option<usize>,
    /// The function in which PostgreSQL raises this error, where drivers know it by that.
    routine: Option<&'static str>,
    /// The connection ends with it.
    pub fatal: bool,
}

impl Failure {
    pub fn new(state: &'static str, message: impl Into<String>) -> Self {
        Self {
            state,
            message: message.into(),
            position: None,
            routine: None,
            fatal: false,
        }
    }

    pub fn not_supported(message: impl Into<String>) -> Self {
        Error::not_supported(message).into()
    }

    pub fn protocol(message: impl Into<String>) -> Self {
        Self::new("08P01", message)
    }

    pub fn too_many(what: &str, limit: usize) -> Self {
        Self::new("54000", format!("A connection may hold {limit} {what}"))
    }

    /// pgjdbc answers this one by preparing its statement again.
    pub fn stale_statement() -> Self {
        let message = "The result of a prepared statement has changed its types; prepare it again";
        Self {
            routine: Some("RevalidateCachedQuery"),
            ..Self::not_supported(message)
        }
    }

    pub fn disconnected() -> Self {
        Self::new("08006", "The client has closed the connection").fatal()
    }

    pub fn fatal(mut self) -> Self {
        self.fatal = true;
        self
    }

    pub fn response(&self) -> ErrorResponse {
        let severity = if self.fatal { "FATAL" } else { "ERROR" };
        let mut fields = vec![
            (b'S', severity.to_owned()),
            (b'V', severity.to_owned()),
            (b'C', self.state.to_owned()),
            (b'M', without_nul(&self.message)),
        ];
        fields.extend(self.position.map(|position| (b'P', position.to_string())));
        fields.extend(self.routine.map(|routine| (b'R', routine.to_owned())));
        ErrorResponse::new(fields)
    }
}

pub fn notice(warning: &crate::Warning) -> NoticeResponse {
    let message = without_nul(&format!("{}: {}", warning.name, warning.message));
    let fields = [
        (b'S', "WARNING"),
        (b'V', "WARNING"),
        (b'C', "01000"),
        (b'M', &message),
    ];
    NoticeResponse::new(fields.map(|(kind, text)| (kind, text.to_owned())).into())
}

/// A name or a message ends at its first NUL on the wire, and the rest would be read as other fields.
pub fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let message = format!("{}: {error}", error.code.name());
        Self::new(sql_state(error.code), message)
    }
}

impl From<bytes::TryGetError> for Failure {
    fn from(_: bytes::TryGetError) -> Self {
        Self::protocol("A message ends before its last field")
    }
}

fn sql_state(code: ErrorCode) -> &'static str {
    use ErrorCode::*;
    match code {
        NotSupported | UnsupportedSubquery | UnsupportedIsolationLevel => "0A000",
        SubqueryMultipleRows => "21000",
        NumericValueOutOfRange => "22003",
        DivisionByZero => "22012",
        InvalidFunctionArgument | InvalidSessionProperty | InvalidProcedureArgument => "22023",
        InvalidCastArgument | InvalidLiteral => "22P02",
        ConstraintViolation => "23000",
        AutocommitWriteConflict => "25001",
        ReadOnlyViolation => "25006",
        NotInTransaction => "25P01",
        TransactionAlreadyAborted => "25P02",
        SchemaNotEmpty => "2BP01",
        CatalogNotFound | MissingCatalogName => "3D000",
        SchemaNotFound | MissingSchemaName => "3F000",
        PermissionDenied => "42501",
        SyntaxError => "42601",
        DuplicateColumnName | ColumnAlreadyExists => "42701",
        AmbiguousName => "42702",
        ColumnNotFound => "42703",
        NotFound | TypeNotFound => "42704",
        AlreadyExists => "42710",
        ExpressionNotAggregate | MissingGroupBy | NestedAggregation => "42803",
        TypeMismatch => "42804",
        FunctionNotFound | OperatorNotFound | ProcedureNotFound => "42883",
        TableNotFound => "42P01",
        InvalidParameterUsage => "42P02",
        SchemaAlreadyExists => "42P06",
        TableAlreadyExists => "42P07",
        ExceededSpillLimit => "53100",
        ExceededGlobalMemoryLimit | ExceededLocalMemoryLimit | MemoryLimitExceeded => "53200",
        QueryTextTooLarge | TooManyGroupingSets => "54001",
        UserCanceled | AbandonedQuery | AdministrativelyKilled | ExceededTimeLimit => "57014",
        ServerShuttingDown => "57P01",
        NoQuorum => "57P03",
        OutcomeUnknown => "40003",
        _ => match code.error_type() {
            ErrorType::User => "42000",
            ErrorType::InsufficientResources => "53000",
            ErrorType::External => "58000",
            ErrorType::Internal => "XX000",
        },
    }
}
