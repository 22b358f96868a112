//! The grammar of `CREATE JOB`, `PAUSE JOB`, `RESUME JOB` and `DROP JOB`.

use datafusion::sql::sqlparser::ast::{Expr, Ident, Query};
use tributary_spi::Location;

use super::Reader;
use crate::analysis::JobVerb;
use crate::syntax::dialect::Parsed;
use crate::syntax::primary::{expected, identifier};
use crate::syntax::{Name, location};

#[derive(Debug, Clone)]
pub(crate) enum JobStatement {
    Create {
        name: Ident,
        if_not_exists: bool,
        properties: Vec<(Ident, Expr)>,
        target: Name,
        body: JobBody,
    },
    Change {
        name: Ident,
        if_exists: bool,
        verb: JobVerb,
    },
}

#[derive(Debug, Clone)]
pub(crate) enum JobBody {
    Insert {
        start: Option<Location>,
        columns: Option<Vec<Ident>>,
        query: Box<Query>,
    },
    Replicate(Name),
    Maintain,
}

impl Reader<'_, '_> {
    pub(super) fn job_statement(&mut self) -> Parsed<Option<JobStatement>> {
        let verbs = [
            ("pause job", JobVerb::Pause),
            ("resume job", JobVerb::Resume),
            ("drop job", JobVerb::Drop),
        ];
        if let Some((_, verb)) = verbs.into_iter().find(|(phrase, _)| self.words(phrase)) {
            let if_exists = self.words("if exists");
            return Ok(Some(JobStatement::Change {
                name: identifier(self.parser)?,
                if_exists,
                verb,
            }));
        }
        if !self.words("create job") {
            return Ok(None);
        }
        let if_not_exists = self.words("if not exists");
        let (name, properties) = (identifier(self.parser)?, self.properties()?);
        self.expect("as")?;
        let start = location(self.parser.peek_token_ref().span);
        let (target, body) = if self.words("insert into") {
            (
                self.name()?,
                JobBody::Insert {
                    start,
                    columns: self.column_names()?,
                    query: self.query()?,
                },
            )
        } else if self.words("replicate") {
            let source = self.name()?;
            self.expect("into")?;
            (self.name()?, JobBody::Replicate(source))
        } else if self.words("maintain") {
            (self.name()?, JobBody::Maintain)
        } else {
            return expected(self.parser, "INSERT INTO, REPLICATE or MAINTAIN");
        };
        Ok(Some(JobStatement::Create {
            name,
            if_not_exists,
            properties,
            target,
            body,
        }))
    }
}
