//! Generated code as a tree, from which parts can be taken until a failing kernel is small.

use std::fmt;

use crate::assembly::Program;

/// Lines that belong together, and between them statements of their own. The code stays valid without any of those.
#[derive(Clone, Default)]
pub struct Statement(pub Vec<Piece>);

#[derive(Clone)]
pub enum Piece {
    Lines(String),
    Inner(Statement),
}

impl Statement {
    fn inner(&self) -> impl Iterator<Item = (usize, &Statement)> {
        self.0.iter().enumerate().filter_map(|(place, piece)| match piece {
            Piece::Inner(statement) => Some((place, statement)),
            Piece::Lines(_) => None,
        })
    }

    /// Each way of dropping one statement or keeping only its insides, the outermost first.
    fn reductions(&self) -> Vec<Self> {
        let replaced =
            |place: usize, pieces: Vec<Piece>| Self([&self.0[..place], &pieces, &self.0[place + 1..]].concat());
        let mut reductions: Vec<_> = self.inner().map(|(place, _)| replaced(place, Vec::new())).collect();
        for (place, statement) in self.inner().filter(|(_, statement)| statement.inner().next().is_some()) {
            reductions.push(replaced(place, statement.inner().map(|(_, it)| Piece::Inner(it.clone())).collect()));
            reductions.extend(statement.reductions().into_iter().map(|it| replaced(place, vec![Piece::Inner(it)])));
        }
        reductions
    }
}

impl fmt::Display for Statement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|piece| match piece {
            Piece::Lines(lines) => writeln!(f, "{lines}"),
            Piece::Inner(inner) => inner.to_string().lines().try_for_each(|line| writeln!(f, "  {line}")),
        })
    }
}

type Failure = (Program, String);

/// `first_failing` is given several candidates at a time, so that they share one run of the assembler.
pub fn smallest(mut failure: Failure, first_failing: impl Fn(&[Program]) -> Option<Failure>) -> Failure {
    const BATCH: usize = 8;
    // The search goes on from the batch that last helped, and ends when a whole turn does not.
    let mut start = 0;
    loop {
        let reductions = failure.0.body.reductions().into_iter();
        let candidates: Vec<_> = reductions.map(|body| Program { body, ..failure.0.clone() }).collect();
        let batches: Vec<_> = candidates.chunks(BATCH).collect();
        let mut turn = (0..batches.len()).map(|step| (start + step) % batches.len());
        match turn.find_map(|batch| Some((batch, first_failing(batches[batch])?))) {
            Some((batch, smaller)) => (start, failure) = (batch, smaller),
            None => return failure,
        }
    }
}
