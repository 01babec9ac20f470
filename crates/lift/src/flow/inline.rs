//! Chooses between a copy of a routine for each call, and one copy that returns by address.

use std::collections::{BTreeMap, VecDeque};

use super::Program;
use crate::limits;

/// The instruction after a call, in a routine that has one copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReturnSite {
    pub routine: usize,
    pub address: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Copies {
    PerCall,
    /// A return address must name one place, so whatever calls such a routine has one copy too.
    One(Vec<ReturnSite>),
}

impl Program {
    /// For each routine.
    pub fn plan_copies(&self) -> Vec<Copies> {
        let mut sites = vec![Vec::new(); self.routines.len()];
        for (routine, caller) in self.routines.iter().enumerate() {
            caller.calls.iter().for_each(|&(callee, address)| sites[callee].push(ReturnSite { routine, address }));
        }

        // From the leaves up, which never reaches a routine that is recursive or calls one that has a single copy.
        let mut waiting: Vec<_> = self.routines.iter().map(|routine| routine.calls.len()).collect();
        let mut sizes: Vec<_> = self.routines.iter().map(|routine| routine.flows.len()).collect();
        let mut ready: VecDeque<_> = (1..self.routines.len()).filter(|&index| waiting[index] == 0).collect();
        let mut inlined = vec![false; self.routines.len()];
        let mut budget = limits::INLINED_INSTRUCTIONS;
        while let Some(index) = ready.pop_front() {
            let growth = sizes[index] * sites[index].len().saturating_sub(1);
            let Some(left) = budget.checked_sub(growth) else { continue };
            (budget, inlined[index]) = (left, true);
            for site in &sites[index] {
                sizes[site.routine] += sizes[index];
                waiting[site.routine] -= 1;
                if waiting[site.routine] == 0 && site.routine != 0 {
                    ready.push_back(site.routine);
                }
            }
        }

        let by_address = merge_equal_addresses(&sites, &inlined);
        let copies = |(inlined, sites): (bool, BTreeMap<u32, usize>)| match inlined {
            true => Copies::PerCall,
            false => Copies::One(sites.into_iter().map(|(address, routine)| ReturnSite { routine, address }).collect()),
        };
        inlined.into_iter().zip(by_address).map(copies).collect()
    }
}

/// Routines that end by jumping to the same function both contain its calls. One of them then carries on for both
/// after such a call, and so must be able to return to the callers of both.
fn merge_equal_addresses(sites: &[Vec<ReturnSite>], inlined: &[bool]) -> Vec<BTreeMap<u32, usize>> {
    let mut merged = vec![BTreeMap::new(); sites.len()];
    let mut stand_ins: Vec<Vec<usize>> = vec![Vec::new(); sites.len()];
    let shared = sites.iter().enumerate().filter(|&(index, _)| !inlined[index]);
    let mut work: Vec<_> = shared.flat_map(|(index, sites)| sites.iter().map(move |&site| (index, site))).collect();
    while let Some((index, site)) = work.pop() {
        match merged[index].get(&site.address) {
            None => {
                merged[index].insert(site.address, site.routine);
                work.extend(stand_ins[index].iter().map(|&stand_in| (stand_in, site)));
            }
            Some(&chosen) if chosen != site.routine && !stand_ins[site.routine].contains(&chosen) => {
                stand_ins[site.routine].push(chosen);
                work.extend(
                    merged[site.routine].iter().map(|(&address, &routine)| (chosen, ReturnSite { routine, address })),
                );
            }
            Some(_) => {}
        }
    }
    merged
}
