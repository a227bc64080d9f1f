//! From what the passes found to every cell's result, and the model.

use super::{ENOUGH_LABELS, Fit};
use crate::error::{Error, Result};
use crate::evidence::Finding;
use crate::groups::cell::{Alone, Cell, inherit};
use crate::groups::pool::{Members, Pool};
use crate::groups::sum::Sums;
use crate::groups::verify::Verified;
use crate::kernels::parallel;
use crate::model::{Fitted, Model, Scorer};
use crate::report::{Estimate, Status};

/// With this many labels, a cell's own chances by bin are better than the shared ones, shifted.
const LABELS_FOR_CHANCES: u64 = 1000;

impl Fit {
    /// The result of a cell that keeps its own answer.
    fn apart(&self, cell: usize) -> Option<Cell> {
        let alone = self.alone[cell].as_deref()?;
        let is_pooled =
            self.task.pools && self.shared.as_ref().is_some_and(|shared| shared.evidence.ceiling().is_some());
        let differs = || {
            let shared = Alone::from_evidence(&self.evidence(cell), &self.options);
            alone.estimate.status == Status::PossibleLeak
                || (alone.estimate.class_prior.is_some() && alone.signal > shared.signal)
        };
        (!is_pooled || differs()).then(|| alone.into_cell())
    }

    /// Step 5.
    pub fn finish(mut self) -> Result<Model> {
        if self.tallied.as_ref().is_some_and(|(_, tally)| !tally.is_complete()) {
            return Err(Error::TableChanged);
        }
        let checks = self.tallied.as_mut().map_or(Vec::new(), |(_, tally)| std::mem::take(&mut tally.checks));
        let n_cells = self.hashes.len();
        let apart = |cell| self.apart(cell).map(Box::new);
        let mut apart = parallel::map(n_cells * 64, 0..n_cells, apart);
        if let (Some(shared), [only @ None]) = (&self.shared, apart.as_mut_slice()) {
            *only = Some(Box::new(Alone::from_evidence(&shared.evidence, &self.options).into_cell()));
        }
        let overlap = self.shared.as_ref().map_or(1.0, |shared| shared.overlap);
        let histogram = &|cell| self.held_out(cell);
        let members = |wanted: &dyn Fn(usize) -> bool| {
            let cells = (0..n_cells).filter(|&cell| wanted(cell)).map(|cell| (cell, self.sizes[cell].totals)).collect();
            Some(Members { cells, histogram, shared: self.shared.as_ref()? })
        };
        let pooled = members(&|cell| apart[cell].is_none()).filter(|pooled| !pooled.cells.is_empty());
        let pool = pooled.as_ref().and_then(|pooled| Pool::learn(pooled, &self.options));
        let sample = self.shared.as_ref().map(|shared| &shared.evidence);

        let result = |cell: usize| match (&apart[cell], &pool) {
            (Some(found), _) => **found,
            (None, Some(pool)) => pool.cell(cell, self.sizes[cell].totals),
            (None, None) => {
                let mut evidence = self.evidence(cell);
                let fault = sample.map(|sample| &sample.finding).filter(|&finding| *finding == Finding::Leak);
                inherit(&mut evidence, fault.unwrap_or(&Finding::NoSignal));
                Alone::from_evidence(&evidence, &self.options).into_cell()
            }
        };
        let mut cells = parallel::map(n_cells * 4096, 0..n_cells, result);
        let whole = pool.as_ref().map(|pool| &pool.whole).or(sample);
        let mut status = whole.map_or(Status::Ok, |whole| Estimate::from_evidence(whole, &self.options).status);

        let streamed = |cell| self.streamed(cell);
        let verified = (!checks.is_empty()).then(|| {
            let has_copies = sample.is_some_and(|sample| sample.independent != sample.totals);
            let (verified, checked) = Verified::new(&cells, checks, has_copies, streamed, &self.options);
            // Cells that don't pool have used their checks already, but rows still need the checks' chances.
            if self.task.pools {
                cells = checked;
            }
            verified
        });
        if cells.iter().any(|cell| cell.estimate.status == Status::Verified) {
            status = Status::Verified;
        }

        let scorer = whole.filter(|_| self.task.scores_rows && self.tallied.is_some()).and_then(|whole| {
            let all = &members(&|_| true)?.sum(|_, _| 1.0).0;
            let own = &|cell: usize| {
                let fewest = if apart[cell].is_some() { ENOUGH_LABELS } else { LABELS_FOR_CHANCES };
                (self.sizes[cell].totals.labeled >= fewest).then(|| {
                    let mut evidence = self.evidence(cell);
                    inherit(&mut evidence, &whole.finding);
                    evidence
                })
            };
            let sums = &Sums { cells: &cells, options: &self.options, overlap, whole: status };
            Some(Scorer::learn(&Fitted { sums, whole, all, own, streamed: &streamed, verified: verified.as_ref() }))
        });
        let ranker = self.tallied.take().map(|(placer, _)| placer.ranker);
        Ok(Model { options: self.options, cells, overlap, status, rows: ranker.zip(scorer) })
    }
}
