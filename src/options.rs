//! The options of a fit, with their defaults and their checks.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::stats::{Count, normal};
use crate::table::role::Role;

/// How to estimate. `docs/reference.md` describes each option.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub method: Method,
    pub design: Design,
    pub seed: u64,
    /// The level of the interval.
    pub confidence: f64,
    /// How many times less likely to be labelled a positive may be than the likeliest ones.
    pub max_bias: f64,
    /// The lowest and the highest label frequency, where it is known from elsewhere.
    pub label_frequency: Option<[f64; 2]>,
    /// Whether the checked rows are a simple random sample.
    pub random_checks: bool,
    /// The sensitivity and the specificity of a check.
    pub check_accuracy: [f64; 2],
    /// Whether groups learn from one another.
    pub pool: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            method: Method::Forest(Forest::default()),
            design: Design::Single,
            seed: 0,
            confidence: 0.95,
            max_bias: 3.0,
            label_frequency: None,
            random_checks: false,
            check_accuracy: [1.0; 2],
            pool: true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    Forest(Forest),
    Paper(Paper),
}

/// How the labelled rows were collected.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Design {
    /// With the others, as one sample.
    Single,
    /// Apart. The class prior then describes the unlabelled rows.
    CaseControl,
}

/// The default method, which ranks rows with held-out trees.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Forest {
    /// About the most rows that the trees grow on.
    pub max_rows: usize,
}

impl Default for Forest {
    fn default() -> Self {
        Self { max_rows: 131_072 }
    }
}

/// TIcE as Bekker and Davis (2018) published it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Paper {
    pub k: f64,
    pub delta: Option<f64>,
    pub iterations: usize,
    pub max_splits: usize,
    pub min_rows: usize,
    pub most_promising: bool,
    /// `None` when a column holds each row's fold.
    pub folds: Option<usize>,
}

impl Default for Paper {
    fn default() -> Self {
        Self {
            k: 5.0,
            delta: None,
            iterations: 2,
            max_splits: 500,
            min_rows: 10,
            most_promising: false,
            folds: Some(5),
        }
    }
}

const WHOLE_NUMBERS: [(&str, [i128; 2]); 6] = [
    ("seed", [0, i64::MAX as i128]),
    ("max_rows", [1000, 16_000_000]),
    ("iterations", [1, 1000]),
    ("max_splits", [0, 1_000_000]),
    ("min_rows", [0, u32::MAX as i128]),
    ("folds", [2, 1000]),
];

/// Refuses a whole number that is out of range for the option `name`.
pub(crate) fn check_whole_number(name: &str, value: i128) -> Result<()> {
    let mut ranges = WHOLE_NUMBERS.iter().filter(|(known, _)| *known == name);
    ranges.try_for_each(|&(name, [low, high])| {
        require((low..=high).contains(&value), name, &format!("from {low} to {high}"), value)
    })
}

fn require(holds: bool, name: &'static str, rule: &str, value: impl std::fmt::Debug) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::OptionValue { name, rule: rule.to_owned(), value: format!("{value:?}") }) }
}

fn require_probability(name: &'static str, value: f64) -> Result<()> {
    require(0.0 < value && value < 1.0, name, "above 0 and below 1", value)
}

impl Method {
    fn check(&self) -> Result<()> {
        let paper = match self {
            Self::Forest(forest) => return check_whole_number("max_rows", forest.max_rows as i128),
            Self::Paper(paper) => paper,
        };
        require((0.0..f64::INFINITY).contains(&paper.k), "k", "0 or more", paper.k)?;
        paper.delta.map_or(Ok(()), |delta| require_probability("delta", delta))?;
        let counts = [("iterations", paper.iterations), ("max_splits", paper.max_splits), ("min_rows", paper.min_rows)];
        let mut counts = counts.into_iter().chain(paper.folds.map(|folds| ("folds", folds)));
        counts.try_for_each(|(name, value)| check_whole_number(name, value as i128))
    }
}

impl Options {
    /// Refuses a value out of range, and options that can't go with one another or with columns of these `roles`.
    pub(crate) fn check(&self, roles: &[Role]) -> Result<()> {
        self.method.check()?;
        check_whole_number("seed", self.seed.into())?;
        require_probability("confidence", self.confidence)?;
        require(self.max_bias >= 1.0, "max_bias", "1 or more", self.max_bias)?;
        let [low, high] = self.label_frequency.unwrap_or([1.0; 2]);
        let rule = "above 0 and at most 1, with the lower end first";
        require(0.0 < low && low <= high && high <= 1.0, "label_frequency", rule, (low, high))?;
        let [sensitivity, specificity] = self.check_accuracy;
        let is_informative = sensitivity <= 1.0 && specificity <= 1.0 && sensitivity + specificity > 1.0;
        let rule = "a sensitivity and a specificity of at most 1 that add up to more than 1";
        require(is_informative, "check_accuracy", rule, (sensitivity, specificity))?;

        let (has, usual) = (|role| roles.contains(&role), Self::default());
        let has_frequency = self.label_frequency.is_some() || has(Role::LabelFrequency);
        if matches!(self.method, Method::Paper(_)) {
            let changed = [
                ("confidence", self.confidence != usual.confidence),
                ("max_bias", self.max_bias != usual.max_bias),
                ("label_frequency", has_frequency),
                ("review", self.random_checks),
                ("check_accuracy", self.check_accuracy != usual.check_accuracy),
            ];
            let columns = roles.iter().filter(|role| role.is_single() && !matches!(role, Role::Label | Role::Fold));
            let mut refused =
                columns.map(|role| role.name()).chain(changed.iter().filter(|one| one.1).map(|one| one.0));
            return refused.next().map_or(Ok(()), |name| Err(Error::NotForPaper(format!("{name}="))));
        }
        let clashes = [
            (
                (has(Role::Review) || self.random_checks) && !has(Role::Verified),
                "review= says how rows were picked. Give their classes in verified=",
            ),
            (
                has(Role::Review) && self.random_checks,
                "review= is either a column of chances or a simple random sample",
            ),
            (
                self.check_accuracy != usual.check_accuracy && !has(Role::Verified),
                "check_accuracy= describes the checks. Give their results in verified=",
            ),
            (
                has(Role::ClusterStratum) && !has(Role::Cluster),
                "cluster_strata= needs cluster=. If rows were sampled one by one, give an id of each row as the cluster",
            ),
            (
                has_frequency && self.design == Design::CaseControl,
                "label_frequency= has no meaning where the labelled rows were collected apart, as in design='case_control'",
            ),
        ];
        clashes.iter().find(|clash| clash.0).map_or(Ok(()), |clash| Err(Error::OptionsClash(clash.1)))
    }

    /// The chance that the truth lies beyond one limit of the interval.
    pub(crate) fn tail(&self) -> f64 {
        (1.0 - self.confidence) / 2.0
    }

    /// The half-width of a normal interval, in standard errors.
    pub(crate) fn z(&self) -> f64 {
        normal::critical_value(self.tail())
    }

    pub(crate) fn max_rows(&self) -> usize {
        match &self.method {
            Method::Forest(forest) => forest.max_rows,
            Method::Paper(_) => usize::MAX,
        }
    }

    pub(crate) fn is_forest(&self) -> bool {
        matches!(self.method, Method::Forest(_))
    }
}

impl Design {
    /// The part of some rows that the class prior describes.
    pub(crate) fn described(self, sums: Count<f64>) -> f64 {
        if self == Self::Single { sums.rows } else { sums.unlabeled() }
    }

    /// 1 if the labelled rows are among those, and otherwise 0.
    pub(crate) fn counts_labels(self) -> f64 {
        f64::from(self == Self::Single)
    }
}
