//! Every aggregate of ours that a plan can hold.

use std::sync::{Arc, LazyLock};

use datafusion::functions_aggregate::{
    any_value, array_agg, average, bit_and_or_xor, bool_and_or, sum,
};

use super::Aggregate;
use super::completed::{Completed, Nature};
use super::distinct_counts::Sketching;
use super::extremes::Extremes;
use super::fold::{Fold, Folded};
use super::frequent::MostFrequent;
use super::hashes::Checksum;
use super::listagg::ListAgg;
use super::maps::{AllValues, FirstValues, Histogram};
use super::moments::{Logarithms, Moments, Pairs, Shape, Spread, Statistic};
use super::numeric_histogram::NumericHistogram;
use super::percentiles::Percentiles;
use super::single_value::SingleValue;
use super::totals::Total;

macro_rules! ours {
    ($($name:ident = $aggregate:expr;)*) => {
        $(pub(super) static $name: LazyLock<Aggregate> = LazyLock::new(|| $aggregate);)*
        pub(in crate::semantics) static OURS: &[&LazyLock<Aggregate>] = &[$(&$name),*];
    };
}

ours! {
    SUM = total("$sum", Total::Sum);
    AVERAGE = total("$avg", Total::Average);
    // Subtracting a float does not undo adding it, least of all a NaN.
    FLOAT_SUM = recomputed("$sum_double", sum::sum_udaf());
    FLOAT_AVERAGE = recomputed("$avg_double", average::avg_udaf());
    BOOL_AND = recomputed("$bool_and", bool_and_or::bool_and_udaf());
    BOOL_OR = recomputed("$bool_or", bool_and_or::bool_or_udaf());
    BITWISE_AND = recomputed("$bitwise_and_agg", bit_and_or_xor::bit_and_udaf());
    BITWISE_OR = recomputed("$bitwise_or_agg", bit_and_or_xor::bit_or_udaf());
    ANY_VALUE = recomputed("$any_value", any_value::any_value_udaf());
    SINGLE_VALUE = Arc::new(SingleValue.into());
    CHECKSUM = folded("$checksum", Checksum);

    MIN_BY = extremes("$min_by", false, false);
    MAX_BY = extremes("$max_by", true, false);
    LEAST_BY = extremes("$min_n_by", false, true);
    GREATEST_BY = extremes("$max_n_by", true, true);

    ARRAY_AGG = ordered("$array_agg", array_agg::array_agg_udaf());
    LISTAGG = ordered("$listagg", Folded::udf(ListAgg));
    MAP_AGG = ordered("$map_agg", Folded::udf(FirstValues::OfPairs));
    MULTIMAP_AGG = ordered("$multimap_agg", Folded::udf(AllValues));
    MAP_UNION = folded("$map_union", FirstValues::OfMaps);
    HISTOGRAM = folded("$histogram", Histogram);

    VAR_SAMP = statistic("$var_samp", Spread::of_sample);
    VAR_POP = statistic("$var_pop", Spread::of_population);
    STDDEV_SAMP = statistic("$stddev_samp", |it: Spread| it.of_sample().map(f64::sqrt));
    STDDEV_POP = statistic("$stddev_pop", |it: Spread| it.of_population().map(f64::sqrt));
    SKEWNESS = statistic("$skewness", Shape::skewness);
    KURTOSIS = statistic("$kurtosis", Shape::kurtosis);
    GEOMETRIC_MEAN = statistic("$geometric_mean", Logarithms::geometric_mean);
    COVAR_SAMP = statistic("$covar_samp", Pairs::covariance_of_sample);
    COVAR_POP = statistic("$covar_pop", Pairs::covariance_of_population);
    CORR = statistic("$corr", Pairs::correlation);
    REGR_SLOPE = statistic("$regr_slope", Pairs::slope);
    REGR_INTERCEPT = statistic("$regr_intercept", Pairs::intercept);

    APPROX_DISTINCT = folded("$approx_distinct", Sketching::Count);
    APPROX_SET = folded("$approx_set", Sketching::Set);
    MERGE = folded("$merge", Sketching::Union);
    APPROX_PERCENTILE = folded("$approx_percentile", Percentiles);
    APPROX_MOST_FREQUENT = folded("$approx_most_frequent", MostFrequent);
    NUMERIC_HISTOGRAM = folded("$numeric_histogram", NumericHistogram);
}

fn total(name: &'static str, total: Total) -> Aggregate {
    Completed::udf(name, Arc::new(total.into()), Nature::Retracts)
}

fn recomputed(name: &'static str, aggregate: Aggregate) -> Aggregate {
    Completed::udf(name, aggregate, Nature::Recomputes)
}

fn ordered(name: &'static str, aggregate: Aggregate) -> Aggregate {
    Completed::udf(name, aggregate, Nature::Ordered)
}

fn folded(name: &'static str, fold: impl Fold) -> Aggregate {
    recomputed(name, Folded::udf(fold))
}

fn extremes(name: &'static str, greatest: bool, several: bool) -> Aggregate {
    folded(name, Extremes { greatest, several })
}

fn statistic<M: Moments>(name: &'static str, result: fn(M) -> Option<f64>) -> Aggregate {
    folded(name, Statistic(result))
}
