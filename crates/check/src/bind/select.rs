//! One `SELECT`.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Ident, NamedWindowExpr, Select, SelectItem, SelectItemQualifiedWildcardKind,
    WildcardAdditionalOptions,
};
use itertools::Itertools;
use tributary_spi::{SqlType, nearest_name};

use super::query::Around;
use super::scope::{Environment, Relations, Scope};
use super::{Binder, Block, Clause, Field, Kind, Output, Problem, Role, Traits, Value, functions};
use crate::Dialect;
use crate::text::Span;
use crate::tree::{fold, marks, span_of};
use crate::world::{Absence, parts_of};

impl Field {
    pub(super) fn new(name: Option<Arc<str>>, span: Span, traits: Traits) -> Self {
        Self {
            name,
            relation: 0,
            hidden: false,
            span,
            traits,
        }
    }
}

impl<'a> Binder<'a> {
    pub(super) fn select(
        &mut self,
        select: &'a Select,
        environment: Environment<'_, 'a>,
        around: Around<'_, 'a>,
    ) -> Output {
        let (mut relations, mut block) = (Relations::default(), Block::default());
        let mut plain_read = None;
        for tables in &select.from {
            plain_read = self.joined_tables(tables, &mut relations, &mut block, environment);
        }
        let scope = Scope::new(&relations, environment);
        if let Some(condition) = &select.selection {
            self.condition(condition, Clause::Where, scope, &mut block, None);
        }
        self.pass_filters_over_joins(&block, &relations);

        let mut output = Output::default();
        for item in &select.projection {
            self.select_item(item, scope, &mut output, &mut block);
        }
        if !around.is_outermost {
            block.stars.clear();
        }
        let with_aliases = Scope {
            aliases: &output.fields,
            ..scope
        };
        let later = if self.dialect == Dialect::Trino {
            scope
        } else {
            with_aliases
        };
        if let GroupByExpr::Expressions(keys, _) = &select.group_by
            && !keys.is_empty()
        {
            block.group_keys = Some(self.group_keys(keys, later, &block));
        }
        for condition in select.having.iter().chain(&select.qualify) {
            let value = self.value(condition, later);
            self.influence(&value.traits, Role::Filter);
            block.others.push(value);
        }
        for window in &select.named_window {
            if let NamedWindowExpr::WindowSpec(window) = &window.1 {
                block.others.extend(self.window(window, later));
            }
        }
        let keys = self.sort_keys(
            around.order,
            Scope {
                prefers_aliases: true,
                ..with_aliases
            },
        );
        block.others.extend(keys);

        let calls = block.values().filter_map(|it| match it.syntax? {
            Expr::Function(call) => Some((
                call,
                matches!(&it.kind, Kind::Call(name) if functions::is_aggregate(name)),
            )),
            _ => None,
        });
        let (windows, plain): (Vec<_>, Vec<_>) = calls.partition(|(call, _)| call.over.is_some());
        let aggregates = plain.iter().any(|(_, is_aggregate)| *is_aggregate);
        let has_outer_join = relations.sources.iter().any(|it| it.is_optional);
        let filters = block
            .conditions
            .iter()
            .filter(|(clause, _)| *clause == Clause::Where || !has_outer_join);
        let never_null: HashSet<_> = filters
            .flat_map(|(_, it)| it.conjuncts())
            .flat_map(Value::rejects_null_in)
            .collect();
        for (field, value) in output.fields.iter_mut().zip(&block.outputs) {
            field.traits.is_nullable &= value.column().is_none_or(|it| !never_null.contains(it));
        }
        // A filter passes a window only on a column that it is partitioned by.
        for (field, value) in output.fields.iter_mut().zip(&block.outputs) {
            if !windows
                .iter()
                .all(|(call, _)| functions::is_partitioned_by(call, value))
            {
                field.traits.bases = Arc::default();
            }
        }
        self.work += windows.len() * output.fields.len();
        let is_grouped = block.group_keys.is_some();
        output.is_small = (aggregates && !is_grouped)
            || relations
                .sources
                .iter()
                .all(|it| it.is_small && it.reads.is_empty())
            || matches!(relations.sources.as_slice(), [only] if only.is_small);
        let is_plain = relations.sources.len() == 1
            && block.conditions.is_empty()
            && select.distinct.is_none();
        output.plain_read =
            plain_read.filter(|_| is_plain && !aggregates && !is_grouped && windows.is_empty());
        block.relations = relations.sources;
        self.keep(block);
        output
    }

    fn select_item(
        &mut self,
        item: &'a SelectItem,
        scope: Scope<'_, 'a>,
        output: &mut Output,
        block: &mut Block<'a>,
    ) {
        let (expr, alias) = match item {
            SelectItem::UnnamedExpr(expr) => (expr, None),
            SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias)),
            SelectItem::Wildcard(options) => return self.star(&[], options, scope, output, block),
            SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(name),
                options,
            ) => {
                return self.star(&parts_of(name), options, scope, output, block);
            }
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::Expr(row), _) => {
                let row = self.value(row, scope);
                return self.spread(row, output, block);
            }
            _ => return output.open = Some(None),
        };
        if let Expr::Function(list) = expr
            && list.name.to_string() == "$aliases"
        {
            let names = functions::arguments(list).filter_map(|it| match it {
                Expr::Identifier(name) => Some(fold(name)),
                _ => None,
            });
            for (field, name) in output
                .fields
                .iter_mut()
                .rev()
                .zip(names.collect_vec().into_iter().rev())
            {
                field.name = Some(name.into());
            }
            return;
        }
        let aliases = if self.dialect == Dialect::Spark {
            output.fields.as_slice()
        } else {
            &[]
        };
        let mut value = self.value(expr, Scope { aliases, ..scope });
        let own_name = match expr {
            Expr::Identifier(name) => Some(name),
            Expr::CompoundIdentifier(parts) => parts.last(),
            _ => None,
        };
        if let Some(previous) = output
            .fields
            .last_mut()
            .filter(|_| own_name.is_some_and(|it| it.value == marks::PREVIOUS))
        {
            previous.traits.ty = None;
            value.traits = previous.traits.clone();
        }
        // Such a function gives columns of its own names.
        if alias.is_none()
            && matches!(&value.kind, Kind::Call(name) if functions::generates_columns(name))
        {
            output.open = Some(None);
        }
        let unnamed =
            || (self.dialect == Dialect::Hive).then(|| format!("_c{}", output.fields.len()));
        let name = alias.or(own_name).map(fold).or_else(unnamed);
        output.fields.push(Field::new(
            name.map(Arc::from),
            value.span,
            value.traits.clone(),
        ));
        block.outputs.push(value);
    }

    fn star(
        &mut self,
        prefix: &[Ident],
        options: &WildcardAdditionalOptions,
        scope: Scope<'_, 'a>,
        output: &mut Output,
        block: &mut Block<'a>,
    ) {
        let (qualifier, relations) = (prefix.iter().map(fold).collect_vec(), scope.relations);
        let span = span_of(prefix).union(&options.wildcard_token.0.span);
        let sources = relations.called(&qualifier).collect_vec();
        if sources.is_empty() && !prefix.is_empty() {
            let is_column = prefix.len() > 1 || !relations.named(&qualifier[0]).is_empty();
            if is_column || scope.environment.outer.is_some() {
                self.muted += usize::from(!is_column);
                let row = self.column(prefix, scope);
                self.muted -= usize::from(!is_column);
                return self.spread(row, output, block);
            }
            let nearest =
                nearest_name(&qualifier[0], relations.sources.iter().map(|it| it.label()));
            self.report(
                span,
                Problem::MissingTable(qualifier.join("."), Absence::NotFound(nearest)),
            );
            return output.open = Some(None);
        }
        block.stars.push(span);
        for open in sources.iter().filter_map(|(_, it)| it.open) {
            output.open = Some(open.filter(|_| output.open.is_none()));
        }
        let left_out = options
            .opt_except
            .iter()
            .flat_map(|it| it.additional_elements.iter().chain([&it.first_element]));
        let left_out = left_out.map(fold).collect_vec();
        let (first, skipped) = match prefix {
            [] => (
                relations.shared.clone(),
                [&relations.shared[..], &relations.shadowed].concat(),
            ),
            _ => Default::default(),
        };
        self.work += relations.fields().len() * (1 + skipped.len() / 16);
        if self.is_exhausted() {
            return;
        }
        for at in first
            .into_iter()
            .chain((0..relations.fields().len()).filter(|it| !skipped.contains(it)))
        {
            let field = &relations.fields()[at];
            let is_left_out = field
                .name
                .as_ref()
                .is_some_and(|name| left_out.iter().any(|it| **it == **name));
            if !field.hidden
                && !is_left_out
                && sources
                    .binary_search_by_key(&field.relation, |it| it.0)
                    .is_ok()
            {
                let value = Value {
                    span,
                    ..relations.value(field, 0)
                };
                output
                    .fields
                    .push(Field::new(field.name.clone(), span, value.traits.clone()));
                block.outputs.push(value);
            }
        }
    }

    /// `row.*`
    fn spread(&mut self, row: Value<'a>, output: &mut Output, block: &mut Block<'a>) {
        match row.ty() {
            Some(SqlType::Row(fields)) => {
                for field in fields {
                    let traits = Traits {
                        ty: Some(field.ty.clone()),
                        origins: Arc::clone(&row.traits.origins),
                        ..Traits::default()
                    };
                    output.fields.push(Field::new(
                        field.name.as_ref().map(|it| it.to_lowercase().into()),
                        row.span,
                        traits.clone(),
                    ));
                    block
                        .outputs
                        .push(Value::new(Kind::Other, Vec::new(), row.span, traits));
                }
            }
            _ => output.open = Some(None),
        }
        block.others.push(row);
    }

    fn group_keys(
        &mut self,
        keys: &'a [Expr],
        scope: Scope<'_, 'a>,
        block: &Block<'a>,
    ) -> Vec<Value<'a>> {
        let mut values = Vec::new();
        let written = keys.iter().flat_map(|key| match key {
            Expr::Rollup(sets) | Expr::Cube(sets) | Expr::GroupingSets(sets) => {
                sets.iter().flatten().collect()
            }
            Expr::Tuple(keys) => keys.iter().collect(),
            key => vec![key],
        });
        for key in written {
            let mut value = self.value(key, scope);
            if let Kind::Number(position) = &value.kind
                && let Some(item) = position
                    .parse()
                    .ok()
                    .and_then(|it: usize| block.outputs.get(it.checked_sub(1)?))
            {
                let kind = item
                    .column()
                    .cloned()
                    .map_or(Kind::Call(String::new()), Kind::Column);
                value = Value::new(kind, Vec::new(), value.span, item.traits.clone());
            }
            self.influence(&value.traits, Role::GroupBy);
            values.push(value);
        }
        values
    }
}
