//! Backtracking that places one pattern node after another, beside a neighbour that is already placed.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use homolog_kernels::blocks;

use super::colours::Side;
use crate::matching::NONE;
use crate::{Control, Result, memory};

/// A search runs on one thread for this many steps, and looks at the clock this often.
const STEPS_ALONE: usize = 20_000;
/// First places that are searched together after that, and the tasks that they make.
const WAVE: [usize; 2] = [1 << 14, 64];

/// An arc between a node and an earlier one, which is the source unless it is `inward`.
struct Link {
    earlier: usize,
    inward: bool,
    colour: u32,
}

struct Step {
    node: usize,
    links: Vec<Link>,
    own_loop: Option<u32>,
}

pub(super) struct Plan<'a> {
    pattern: &'a Side<'a>,
    host: &'a Side<'a>,
    induced: bool,
    steps: Vec<Step>,
}

#[derive(Default)]
pub(super) struct Found {
    pub nodes: Vec<u32>,
    /// Some part of the search was left out.
    pub is_cut: bool,
}

/// One thread's partial copy.
struct Walker<'a> {
    plan: &'a Plan<'a>,
    /// The host node of each step, and the step of each host node.
    places: Vec<u32>,
    owners: Vec<u32>,
    /// For each step, the host nodes still to try, each with the differences up to there.
    options: Vec<Vec<(usize, u32)>>,
    work: usize,
}

impl<'a> Plan<'a> {
    /// Nodes with the most links to earlier ones come first, then those with rare colours and high degrees.
    pub fn new(pattern: &'a Side<'a>, host: &'a Side<'a>, induced: bool) -> Self {
        let (n, m) = (pattern.graph.node_count(), host.graph.node_count());
        let (mut counts, ways) =
            (vec![0; n.max(m)], &[false, true][..1 + usize::from(pattern.directed)]);
        (0..m).step_by(1 + m / 1024).for_each(|a| {
            counts.get_mut(host.colour(a) as usize).into_iter().for_each(|count| *count += 1)
        });
        let rank = |u: usize, links: usize| {
            let degree: usize = ways.iter().map(|&inward| pattern.around(u, inward).len()).sum();
            (
                links,
                (degree << 16) / (1 + counts.get(pattern.colour(u) as usize).unwrap_or(&0)),
                Reverse(u),
            )
        };
        let (mut heap, mut links): (BinaryHeap<_>, Vec<_>) =
            (0..n).map(|u| (rank(u, 0), Some(Vec::new()))).unzip();
        let mut steps = Vec::new();
        while let Some((.., Reverse(node))) = heap.pop() {
            let Some(own) = links[node].take() else { continue };
            for (&inward, other) in ways.iter().flat_map(|way| {
                pattern.around(node, *way).iter().map(move |&other| (way, other as usize))
            }) {
                let colour =
                    if inward { pattern.link(other, node) } else { pattern.link(node, other) };
                if let Some((links, colour)) = links[other].as_mut().zip(colour) {
                    links.push(Link { earlier: steps.len(), inward, colour });
                    heap.push(rank(other, links.len()));
                }
            }
            steps.push(Step { node, links: own, own_loop: pattern.link(node, node) });
        }
        Self { pattern, host, induced, steps }
    }

    fn walker(&self) -> Walker<'_> {
        let owners = vec![NONE; self.host.graph.node_count()];
        Walker {
            plan: self,
            places: Vec::new(),
            owners,
            options: vec![Vec::new(); self.steps.len()],
            work: 0,
        }
    }

    /// Some place for the pattern, found without going back.
    pub fn greedy(&self) -> Vec<u32> {
        let (mut walker, mut nodes) = (self.walker(), Vec::new());
        while walker.places.len() < self.steps.len() {
            walker.list(0, usize::MAX, 64);
            let (_, place) = walker.options[walker.places.len()].pop().unwrap_or_default();
            walker.enter(place);
        }
        walker.write(&mut nodes);
        nodes
    }

    /// Up to `limit` exact copies, unless that takes long.
    pub fn run_briefly(&self, limit: usize) -> Option<Vec<u32>> {
        let (mut found, wanted) = (Found::default(), limit.saturating_mul(self.steps.len()));
        self.walker()
            .search(0..self.host.graph.node_count(), (0, wanted, usize::MAX), &mut found, &|| {
                Ok(true)
            })
            .ok()?;
        (!found.is_cut || found.nodes.len() == wanted).then_some(found.nodes)
    }

    /// Up to `limit` places with at most `allowed` differences, in an order that does not depend on the threads.
    /// The `budget` of steps is shared among the places of the first node.
    pub fn run(
        &self,
        allowed: usize,
        limit: usize,
        budget: usize,
        control: &Control,
    ) -> Result<Found> {
        let (m, size) = (self.host.graph.node_count(), self.steps.len());
        let (share, wanted) = ((budget / m).max(8 * size), limit.saturating_mul(size));
        let (mut found, mut walker, mut next) = (Found::default(), self.walker(), 0);
        // Most searches end before a second thread would wake.
        while next < m && walker.work < STEPS_ALONE && found.nodes.len() < wanted {
            walker.search(next..next + 1, (allowed, wanted, share), &mut found, &|| {
                control.expired()
            })?;
            next += 1;
        }
        let mut spent = 0;
        while next < m && found.nodes.len() < wanted {
            if control.expired()? || spent / 4 > budget {
                return Ok(Found { is_cut: true, ..found });
            }
            control.report("searching", next, m);
            let (end, full) = (m.min(next + WAVE[0].max(m / 16)), AtomicUsize::new(usize::MAX));
            let (span, missing) = ((end - next).div_ceil(WAVE[1]), wanted - found.nodes.len());
            let parts = blocks::map_in_order(
                (next..end).step_by(span).collect(),
                || self.walker(),
                |walker, first| {
                    // Once a task has found enough, those after it are not needed.
                    let (mut own, before) = (Found::default(), walker.work);
                    let stop = || Ok(control.expired()? || full.load(Ordering::Relaxed) < first);
                    walker.search(
                        first..end.min(first + span),
                        (allowed, missing, share),
                        &mut own,
                        &stop,
                    )?;
                    full.fetch_min(
                        if own.nodes.len() >= missing { first } else { usize::MAX },
                        Ordering::Relaxed,
                    );
                    Ok((own, walker.work - before))
                },
            );
            for part in parts {
                let (own, work): (Found, _) = part?;
                memory::reserve(8.0 * (found.nodes.len() + own.nodes.len()) as f64, || {
                    "listing the copies".into()
                })?;
                found.nodes.extend(own.nodes);
                (found.is_cut, spent) = (found.is_cut || own.is_cut, spent + work);
            }
            next = end;
        }
        found.nodes.truncate(wanted);
        Ok(found)
    }
}

impl Walker<'_> {
    fn enter(&mut self, place: u32) {
        self.owners[place as usize] = self.places.len() as u32;
        self.places.push(place);
    }

    fn leave(&mut self) {
        self.places.pop().into_iter().for_each(|place| self.owners[place as usize] = NONE);
    }

    fn write(&self, nodes: &mut Vec<u32>) {
        let first = nodes.len();
        nodes.resize(first + self.places.len(), 0);
        self.plan
            .steps
            .iter()
            .zip(&self.places)
            .for_each(|(step, &place)| nodes[first + step.node] = place);
    }

    /// The differences that the next node would add at `place`, unless they exceed the `slack`. One link may be
    /// `proven` already.
    #[inline]
    fn cost(&self, place: usize, slack: usize, proven: usize) -> Option<usize> {
        let Plan { pattern, host, induced, steps } = self.plan;
        let (Step { node, links, own_loop }, ways) =
            (&steps[self.places.len()], &[false, true][..1 + usize::from(pattern.directed)]);
        let lacks = |&inward: &bool| {
            pattern.around(*node, inward).len().saturating_sub(host.around(place, inward).len())
                > slack
        };
        let mut cost = usize::from(pattern.colour(*node) != host.colour(place));
        if self.owners[place] != NONE || cost > slack || ways.iter().any(lacks) {
            return None;
        }
        let mut present = 0;
        for (k, &Link { earlier, inward, colour }) in links.iter().enumerate() {
            if k == proven {
                present += 1;
                continue;
            }
            let other = self.places[earlier] as usize;
            let found = if inward { host.link(place, other) } else { host.link(other, place) };
            (cost, present) =
                (cost + usize::from(found != Some(colour)), present + usize::from(found.is_some()));
            if cost > slack {
                return None;
            }
        }
        cost +=
            usize::from((own_loop.is_some() || *induced) && *own_loop != host.link(place, place));
        if *induced {
            let placed = |&inward: &bool| match host.around(place, inward) {
                few if few.len() < 8 * self.places.len() => {
                    few.iter().filter(|&&other| self.owners[other as usize] != NONE).count()
                }
                many => {
                    self.places.iter().filter(|other| many.binary_search(other).is_ok()).count()
                }
            };
            cost += ways.iter().map(placed).sum::<usize>() - present;
        }
        (cost <= slack).then_some(cost)
    }

    /// Lists the next node's places, the best last. Of those that touch no neighbour, it takes at most `loose`.
    /// Says whether the list is complete.
    fn list(&mut self, so_far: usize, allowed: usize, loose: usize) -> bool {
        let (depth, slack, host) = (self.places.len(), allowed - so_far, self.plan.host);
        let (links, mut options) =
            (&self.plan.steps[depth].links, std::mem::take(&mut self.options[depth]));
        let (beside, mut tried) =
            (|link: &Link| host.around(self.places[link.earlier] as usize, link.inward), 0);
        let shortest = links
            .iter()
            .map(beside)
            .enumerate()
            .min_by_key(|list| list.1.len())
            .filter(|_| slack == 0);
        let proven = shortest.filter(|_| !host.has_arc_colours()).map_or(usize::MAX, |list| list.0);
        let offer = |place: u32| Some((so_far + self.cost(place as usize, slack, proven)?, place));
        options.clear();
        // A place lacks at most `slack` links, so it is in one of any `slack` + 1 lists.
        for list in shortest.map(|list| list.1).into_iter().chain(
            links.iter().take(if slack == 0 { 0 } else { slack.saturating_add(1) }).map(beside),
        ) {
            options.extend(list.iter().rev().copied().filter_map(offer));
            tried += list.len();
        }
        let mut others =
            (0..self.owners.len() as u32).take(if links.len() <= slack { usize::MAX } else { 0 });
        options.extend(others.by_ref().inspect(|_| tried += 1).filter_map(offer).take(loose));
        if slack > 0 || links.is_empty() {
            options.sort_unstable_by_key(|&(cost, place)| {
                (Reverse(cost), host.around(place as usize, false).len(), Reverse(place))
            });
            options.dedup();
        }
        (self.options[depth], self.work) = (options, self.work + 1 + tried);
        others.next().is_none()
    }

    /// Adds the copies whose first node is in `firsts`, until there are `wanted` nodes. Each first place gets a
    /// `share` of steps.
    fn search(
        &mut self,
        firsts: Range<usize>,
        (allowed, wanted, share): (usize, usize, usize),
        found: &mut Found,
        stop: &dyn Fn() -> Result<bool>,
    ) -> Result<()> {
        let (mut looked, loose) = (self.work, if allowed == 0 { usize::MAX } else { share / 8 });
        for first in firsts {
            let start = self.work;
            let root = self.cost(first, allowed, usize::MAX).map(|cost| (cost, first as u32));
            self.options[0].extend(root);
            self.work += 1;
            loop {
                let mut is_over = found.nodes.len() >= wanted;
                if self.work - looked > STEPS_ALONE {
                    (looked, is_over) = (self.work, is_over || stop()?);
                }
                if is_over || self.work - start > share {
                    (0..self.places.len()).for_each(|_| self.leave());
                    found.is_cut = true;
                    if is_over {
                        return Ok(());
                    }
                    break;
                }
                let Some((cost, place)) = self.options[self.places.len()].pop() else {
                    if self.places.is_empty() {
                        break;
                    }
                    self.leave();
                    continue;
                };
                self.enter(place);
                if self.places.len() < self.options.len() {
                    found.is_cut |= !self.list(cost, allowed, loose);
                    continue;
                } else if found.nodes.capacity() - found.nodes.len() < self.places.len() {
                    memory::reserve(32.0 * found.nodes.len() as f64, || {
                        "listing the copies".into()
                    })?;
                }
                self.write(&mut found.nodes);
                self.leave();
            }
        }
        Ok(())
    }
}
