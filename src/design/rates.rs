//! How much of each class a sample keeps.

use crate::stats::Totals;

/// The shares of unlabelled and of labelled observations that leave `most`, of which a third or more are labelled if they can be.
pub fn sampling_rates(count: Totals, most: f64) -> [f64; 2] {
    if count.rows as f64 <= most {
        return [1.0; 2];
    }
    let (labeled, unlabeled) = (count.labeled as f64, (count.rows - count.labeled) as f64);
    let kept = labeled.min((most / 3.0).max(most - unlabeled));
    [(most - kept) / unlabeled.max(1.0), kept / labeled.max(1.0)]
}
