//! Trino's error names and numbers, which its clients match on.

use serde::{Deserialize, Serialize};

/// Whose fault a failure is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorType {
    User,
    Internal,
    InsufficientResources,
    External,
}

impl ErrorType {
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "USER_ERROR",
            Self::Internal => "INTERNAL_ERROR",
            Self::InsufficientResources => "INSUFFICIENT_RESOURCES",
            Self::External => "EXTERNAL",
        }
    }
}

macro_rules! error_codes {
    ($($kind:ident { $($variant:ident $name:literal $number:literal,)* })*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
        pub enum ErrorCode { $($($variant,)*)* }

        impl ErrorCode {
            pub fn name(self) -> &'static str {
                match self { $($(Self::$variant => $name,)*)* }
            }

            pub fn named(name: &str) -> Option<Self> {
                match name { $($($name => Some(Self::$variant),)*)* _ => None }
            }

            pub fn number(self) -> u32 {
                match self { $($(Self::$variant => $number,)*)* }
            }

            pub fn error_type(self) -> ErrorType {
                match self { $($(Self::$variant => ErrorType::$kind,)*)* }
            }
        }
    };
}

error_codes! {
    User {
        GenericUserError "GENERIC_USER_ERROR" 0,
        SyntaxError "SYNTAX_ERROR" 1,
        AbandonedQuery "ABANDONED_QUERY" 2,
        UserCanceled "USER_CANCELED" 3,
        PermissionDenied "PERMISSION_DENIED" 4,
        NotFound "NOT_FOUND" 5,
        FunctionNotFound "FUNCTION_NOT_FOUND" 6,
        InvalidFunctionArgument "INVALID_FUNCTION_ARGUMENT" 7,
        DivisionByZero "DIVISION_BY_ZERO" 8,
        InvalidCastArgument "INVALID_CAST_ARGUMENT" 9,
        OperatorNotFound "OPERATOR_NOT_FOUND" 10,
        InvalidView "INVALID_VIEW" 11,
        AlreadyExists "ALREADY_EXISTS" 12,
        NotSupported "NOT_SUPPORTED" 13,
        InvalidSessionProperty "INVALID_SESSION_PROPERTY" 14,
        InvalidWindowFrame "INVALID_WINDOW_FRAME" 15,
        ConstraintViolation "CONSTRAINT_VIOLATION" 16,
        TransactionConflict "TRANSACTION_CONFLICT" 17,
        InvalidTableProperty "INVALID_TABLE_PROPERTY" 18,
        NumericValueOutOfRange "NUMERIC_VALUE_OUT_OF_RANGE" 19,
        NotInTransaction "NOT_IN_TRANSACTION" 21,
        TransactionAlreadyAborted "TRANSACTION_ALREADY_ABORTED" 22,
        ReadOnlyViolation "READ_ONLY_VIOLATION" 23,
        AutocommitWriteConflict "AUTOCOMMIT_WRITE_CONFLICT" 25,
        UnsupportedIsolationLevel "UNSUPPORTED_ISOLATION_LEVEL" 26,
        IncompatibleClient "INCOMPATIBLE_CLIENT" 27,
        SubqueryMultipleRows "SUBQUERY_MULTIPLE_ROWS" 28,
        ProcedureNotFound "PROCEDURE_NOT_FOUND" 29,
        InvalidProcedureArgument "INVALID_PROCEDURE_ARGUMENT" 30,
        QueryRejected "QUERY_REJECTED" 31,
        InvalidSchemaProperty "INVALID_SCHEMA_PROPERTY" 33,
        SchemaNotEmpty "SCHEMA_NOT_EMPTY" 34,
        QueryTextTooLarge "QUERY_TEXT_TOO_LARGE" 35,
        UnsupportedSubquery "UNSUPPORTED_SUBQUERY" 36,
        ExceededFunctionMemoryLimit "EXCEEDED_FUNCTION_MEMORY_LIMIT" 37,
        AdministrativelyKilled "ADMINISTRATIVELY_KILLED" 38,
        InvalidColumnProperty "INVALID_COLUMN_PROPERTY" 39,
        InvalidAnalyzeProperty "INVALID_ANALYZE_PROPERTY" 42,
        TypeNotFound "TYPE_NOT_FOUND" 43,
        CatalogNotFound "CATALOG_NOT_FOUND" 44,
        SchemaNotFound "SCHEMA_NOT_FOUND" 45,
        TableNotFound "TABLE_NOT_FOUND" 46,
        ColumnNotFound "COLUMN_NOT_FOUND" 47,
        SchemaAlreadyExists "SCHEMA_ALREADY_EXISTS" 49,
        TableAlreadyExists "TABLE_ALREADY_EXISTS" 50,
        ColumnAlreadyExists "COLUMN_ALREADY_EXISTS" 51,
        DuplicateNamedQuery "DUPLICATE_NAMED_QUERY" 53,
        DuplicateColumnName "DUPLICATE_COLUMN_NAME" 54,
        MissingColumnName "MISSING_COLUMN_NAME" 55,
        MissingCatalogName "MISSING_CATALOG_NAME" 56,
        MissingSchemaName "MISSING_SCHEMA_NAME" 57,
        TypeMismatch "TYPE_MISMATCH" 58,
        InvalidLiteral "INVALID_LITERAL" 59,
        ColumnTypeUnknown "COLUMN_TYPE_UNKNOWN" 60,
        MismatchedColumnAliases "MISMATCHED_COLUMN_ALIASES" 61,
        AmbiguousName "AMBIGUOUS_NAME" 62,
        InvalidColumnReference "INVALID_COLUMN_REFERENCE" 63,
        MissingGroupBy "MISSING_GROUP_BY" 64,
        MissingOrderBy "MISSING_ORDER_BY" 65,
        MissingOver "MISSING_OVER" 66,
        NestedAggregation "NESTED_AGGREGATION" 67,
        NestedWindow "NESTED_WINDOW" 68,
        ExpressionNotInDistinct "EXPRESSION_NOT_IN_DISTINCT" 69,
        TooManyGroupingSets "TOO_MANY_GROUPING_SETS" 70,
        FunctionNotAggregate "FUNCTION_NOT_AGGREGATE" 72,
        ExpressionNotAggregate "EXPRESSION_NOT_AGGREGATE" 73,
        ExpressionNotScalar "EXPRESSION_NOT_SCALAR" 74,
        ExpressionNotConstant "EXPRESSION_NOT_CONSTANT" 75,
        InvalidArguments "INVALID_ARGUMENTS" 76,
        ViewIsStale "VIEW_IS_STALE" 81,
        ViewIsRecursive "VIEW_IS_RECURSIVE" 82,
        InvalidParameterUsage "INVALID_PARAMETER_USAGE" 80,
        NullTreatmentNotAllowed "NULL_TREATMENT_NOT_ALLOWED" 83,
        InvalidRowFilter "INVALID_ROW_FILTER" 84,
        InvalidRecursiveReference "INVALID_RECURSIVE_REFERENCE" 87,
        MissingColumnAliases "MISSING_COLUMN_ALIASES" 88,
        NestedRecursive "NESTED_RECURSIVE" 89,
        InvalidLimitClause "INVALID_LIMIT_CLAUSE" 90,
        InvalidOrderBy "INVALID_ORDER_BY" 91,
        DuplicateWindowName "DUPLICATE_WINDOW_NAME" 92,
        InvalidWindowReference "INVALID_WINDOW_REFERENCE" 93,
        InvalidPartitionBy "INVALID_PARTITION_BY" 94,
        MergeTargetRowMultipleMatches "MERGE_TARGET_ROW_MULTIPLE_MATCHES" 112,
        JsonInputConversionError "JSON_INPUT_CONVERSION_ERROR" 114,
        JsonOutputConversionError "JSON_OUTPUT_CONVERSION_ERROR" 115,
        PathEvaluationError "PATH_EVALUATION_ERROR" 116,
        JsonValueResultError "JSON_VALUE_RESULT_ERROR" 118,
    }
    Internal {
        GenericInternalError "GENERIC_INTERNAL_ERROR" 65536,
        NoNodesAvailable "NO_NODES_AVAILABLE" 65541,
        RemoteTaskError "REMOTE_TASK_ERROR" 65542,
        ServerShuttingDown "SERVER_SHUTTING_DOWN" 65545,
        RemoteHostGone "REMOTE_HOST_GONE" 65558,
        ConfigurationInvalid "CONFIGURATION_INVALID" 65559,
        // Trino has no state store, so these two are ours.
        NoQuorum "NO_QUORUM" 98304,
        OutcomeUnknown "OUTCOME_UNKNOWN" 98305,
    }
    InsufficientResources {
        GenericInsufficientResources "GENERIC_INSUFFICIENT_RESOURCES" 131072,
        ExceededGlobalMemoryLimit "EXCEEDED_GLOBAL_MEMORY_LIMIT" 131073,
        QueryQueueFull "QUERY_QUEUE_FULL" 131074,
        ExceededTimeLimit "EXCEEDED_TIME_LIMIT" 131075,
        ExceededSpillLimit "EXCEEDED_SPILL_LIMIT" 131078,
        ExceededLocalMemoryLimit "EXCEEDED_LOCAL_MEMORY_LIMIT" 131079,
    }
    External {
        JdbcError "JDBC_ERROR" 67108864,
        // Trino has no connector to another cluster, so this one is ours.
        RemoteClusterError "REMOTE_CLUSTER_ERROR" 67174400,
        KafkaSplitError "KAFKA_SPLIT_ERROR" 16908288,
        // Trino has neither of these.
        KafkaBadRecord "KAFKA_BAD_RECORD" 16908388,
        SnapshotNeeded "SNAPSHOT_NEEDED" 67108964,
        // Nor has it a connector to HBase.
        HBaseError "UNEXPECTED_HBASE_ERROR" 17039360,
        HBaseBadData "HBASE_BAD_DATA" 17039460,
        MemoryLimitExceeded "MEMORY_LIMIT_EXCEEDED" 84017153,
        HiveMetastoreError "HIVE_METASTORE_ERROR" 16777216,
        HiveCannotOpenSplit "HIVE_CANNOT_OPEN_SPLIT" 16777219,
        HiveBadData "HIVE_BAD_DATA" 16777223,
        HivePartitionSchemaMismatch "HIVE_PARTITION_SCHEMA_MISMATCH" 16777224,
        HiveInvalidMetadata "HIVE_INVALID_METADATA" 16777228,
        HiveInvalidPartitionValue "HIVE_INVALID_PARTITION_VALUE" 16777229,
        HivePathAlreadyExists "HIVE_PATH_ALREADY_EXISTS" 16777231,
        HiveFilesystemError "HIVE_FILESYSTEM_ERROR" 16777232,
        HiveUnsupportedFormat "HIVE_UNSUPPORTED_FORMAT" 16777235,
        HiveTooManyOpenPartitions "HIVE_TOO_MANY_OPEN_PARTITIONS" 16777237,
        HiveWriterDataError "HIVE_WRITER_DATA_ERROR" 16777243,
        HiveInvalidBucketFiles "HIVE_INVALID_BUCKET_FILES" 16777244,
        HiveExceededPartitionLimit "HIVE_EXCEEDED_PARTITION_LIMIT" 16777245,
        IcebergInvalidMetadata "ICEBERG_INVALID_METADATA" 84148225,
        IcebergBadData "ICEBERG_BAD_DATA" 84148228,
        IcebergInvalidSnapshotId "ICEBERG_INVALID_SNAPSHOT_ID" 84148235,
        IcebergCommitError "ICEBERG_COMMIT_ERROR" 84148236,
        IcebergCatalogError "ICEBERG_CATALOG_ERROR" 84148237,
    }
}
