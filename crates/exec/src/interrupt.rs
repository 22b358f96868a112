//! Lets a join without keys be stopped, and share its thread, while its filter rejects pair after pair.
//!
//! Such a join has nothing to return and so never yields, for as long as one batch's matches
//! take. The filter is the only code of ours that it calls meanwhile.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::datatypes::DataType;
use datafusion::common::utils::take_function_args;
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{NestedLoopJoinExec, NestedLoopJoinExecBuilder};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::operators::stopped;
use crate::rules::rewrite;

type Plan = Arc<dyn ExecutionPlan>;

const NAME: &str = "interruptible";
const TURN: Duration = Duration::from_millis(100);
/// Long enough for another thread to take over the tasks that wait for this one.
const PAUSE: Duration = Duration::from_micros(500);

/// Each node registers its own under the one name, which is all that travels with a plan.
pub(crate) fn function(closed: CancellationToken) -> Arc<ScalarUDF> {
    Arc::new(ScalarUDF::new_from_impl(Interruptible {
        closed,
        turn_began: Mutex::new(Instant::now()),
        signature: Signature::any(1, Volatility::Immutable),
    }))
}

pub(crate) fn add_to_join_filters(plan: Plan, state: &SessionState) -> Result<Plan> {
    let wrap = |filter: &JoinFilter| -> Result<_> {
        let call = ScalarFunctionExpr::try_new(
            state.udf(NAME)?,
            vec![Arc::clone(filter.expression())],
            filter.schema(),
            Arc::clone(state.config_options()),
        )?;
        Ok(Some(JoinFilter::new(
            Arc::new(call),
            filter.column_indices().to_vec(),
            Arc::clone(filter.schema()),
        )))
    };
    rewrite(plan, |node| {
        if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>()
            && let Some(filter) = join.filter()
        {
            let join = NestedLoopJoinExecBuilder::from(join).with_filter(wrap(filter)?);
            Ok(Some(Arc::new(join.build()?) as Plan))
        } else {
            Ok(None)
        }
    })
}

#[derive(Debug)]
struct Interruptible {
    closed: CancellationToken,
    turn_began: Mutex<Instant>,
    signature: Signature,
}

impl Interruptible {
    fn turn_is_over(&self) -> bool {
        let mut began = self.turn_began.lock();
        let is_over = began.elapsed() > TURN;
        if is_over {
            *began = Instant::now();
        }
        is_over
    }
}

impl PartialEq for Interruptible {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Interruptible {}

impl Hash for Interruptible {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl ScalarUDFImpl for Interruptible {
    fn name(&self) -> &str {
        NAME
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if self.closed.is_cancelled() {
            return Err(stopped().into());
        }
        if self.turn_is_over() {
            tokio::task::block_in_place(|| std::thread::sleep(PAUSE));
        }
        let [passed] = take_function_args(NAME, call.args)?;
        Ok(passed)
    }
}
