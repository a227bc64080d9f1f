//! What can be wrong with a query. What is wrong with one group's data is a status instead.

pub type Result<T> = std::result::Result<T, Error>;

/// Names and values print through `{:?}`, which escapes the NUL that a C string can't carry.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error(
        "label column {column:?} holds {value}, but a label is True or 1 for a known positive, and False, 0, -1 or null \
         otherwise. Say which rows are known positives, as in {hint}"
    )]
    LabelValue { column: String, value: String, hint: String },
    #[error(
        "label column {column:?} holds 1, 0 and -1. Three classes suggest known negatives. Build a Boolean that marks \
         the known positives, as in pl.col({column:?}) == 1. If some rows were checked, give their true class as \
         verified=, with null on the rest"
    )]
    ThreeClasses { column: String },
    #[error("explain() needs a model that learned a ranking from features, in version 0.3 or later. Fit it again")]
    NothingToExplain,
    #[error("{role} column {column:?} has type {dtype}, which is not supported. {fix}")]
    ColumnType { role: &'static str, column: String, dtype: String, fix: &'static str },
    #[error("input {column:?} has no known role. Build the call with the functions of polars_tice")]
    UnknownRole { column: String },
    #[error("{role} must be one column, but it matches {count}")]
    NotOneColumn { role: &'static str, count: usize },
    #[error(
        "no feature is left: a selector matched nothing but the label and the columns that options name, if anything"
    )]
    NoFeatures,
    #[error("there are {count} features, and the limit is {limit}. Select fewer columns")]
    TooManyFeatures { count: usize, limit: usize },
    #[error("a group has {count} rows, and the limit is {limit}. Use estimate_groups, which samples while it reads")]
    TooManyRows { count: usize, limit: usize },
    #[error(
        "feature {column:?} has more than {limit} levels, and Paper makes a feature of each. Leave the column out, or \
         use method=tice.Forest()"
    )]
    TooManyLevels { column: String, limit: usize },
    #[error(
        "{role} column {column:?} has nulls, so it is not known where those rows belong. Drop them with \
         .drop_nulls({column:?}), or give each an id"
    )]
    NullId { role: &'static str, column: String },
    #[error(
        "predicted column {column:?} must be True or 1 for positive, and False, 0 or -1 for negative. Give a score a \
         threshold, as in pl.col({column:?}) > 0.5"
    )]
    PredictionValue { column: String },
    #[error("{role} must be one number {range} for each group, but {column:?} holds {values}")]
    GroupValue { role: &'static str, range: &'static str, column: String, values: String },
    #[error(
        "verified= has a class for every row, and denies {denied} of the {labeled} labels. Leave the rows that were not \
         checked null. If all were checked, say so with review=pl.lit(1.0)"
    )]
    FilledChecks { denied: u64, labeled: u64 },
    #[error("of= makes {count} terms, and the limit is {limit}. Merge the rare levels of text, or cast it to a number")]
    TooManyTerms { count: usize, limit: usize },
    #[error("{name} must be {rule}, not {value}")]
    OptionValue { name: &'static str, rule: String, value: String },
    #[error("tice.Paper() does not support {0}. Use method=tice.Forest()")]
    NotForPaper(String),
    #[error("{0}")]
    OptionsClash(&'static str),
    #[error("{role} column {column:?} holds {value}, but {rule}")]
    Value { role: &'static str, column: String, value: String, rule: String },
    #[error(
        "a unit of {unit:?} lies in several strata of {strata:?}, and would count in each. Give each unit one stratum, \
         such as that of its first row"
    )]
    UnitCrossesStrata { unit: String, strata: Vec<String> },
    #[error("the table gave other rows when it was read again. Collect it, or save it with sink_parquet, first")]
    TableChanged,
    #[error("this is not a model that polars-tice saved")]
    NotAModel,
    #[error("the model is damaged: it was cut short or altered after it was saved")]
    DamagedModel,
    #[error("the model has format {version}, and this polars-tice reads up to {known}. It is newer, or damaged")]
    NewerModel { version: u32, known: u32 },
}

impl Error {
    /// Python raises these as Polars' `ComputeError`, and the others as `ValueError`.
    pub fn is_in_a_column(&self) -> bool {
        use Error::*;
        let is_an_option = matches!(self, OptionValue { .. } | NotForPaper(_) | OptionsClash(_));
        let is_a_model = matches!(self, NotAModel | DamagedModel | NewerModel { .. } | NothingToExplain);
        !(is_an_option || is_a_model || matches!(self, UnitCrossesStrata { .. } | TableChanged))
    }
}
