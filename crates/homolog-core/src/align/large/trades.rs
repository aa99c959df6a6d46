//! The Markov chain of trades for large graphs. It counts votes when it needs them, instead of keeping them.

use rand::RngExt;

use super::state::{State, UNSHARED};
use crate::matching::NONE;
use crate::{Control, Result};

/// A node weighs its best offer and at most this many others.
const MOST_OFFERS: usize = 6;

impl State<'_> {
    /// Lets each of the `nodes` keep or trade its partner, by its odds or `greedily`. Returns those that had a choice.
    pub fn sweep(&mut self, nodes: &[u32], greedily: bool, control: &Control) -> Result<Vec<u32>> {
        let (mut undecided, mut offers, signatures) =
            (Vec::new(), Vec::new(), &self.networks.signatures);
        // Where many edges fail, the nodes' surroundings say something that the shared edges do not.
        let noise = self.rules.lacking[0].min(self.rules.lacking[1]);
        let (likeness, sharpness) = (0.05 + 3.0 * noise, self.rules.unit);
        let reach = 6.0 / sharpness;
        for (k, i) in nodes.iter().map(|&i| i as usize).enumerate() {
            if k % 1024 == 0 && control.expired()? {
                break;
            } else if self.is_seed(i) {
                continue;
            }
            self.look_ahead(|step| nodes.get(k + step).map(|&later| later as usize));
            self.vote(i, false);
            let own = self.partners[i];
            let rest = |state: &Self, i: usize, a: u32| match a {
                NONE => 0.0,
                _ => {
                    state.hint(i, a as usize)
                        - likeness * signatures[0][i].distance(&signatures[1][a as usize])
                }
            };
            let own_votes = self.slots.get(own as usize).map_or(0.0, |slot| slot.votes);
            // One of the two nodes gains nearly nothing or more in any likely trade, so that one makes it.
            let bar = own_votes - reach - if self.networks.hints.is_empty() { 0.0 } else { 1.0 };
            let candidates =
                self.voted.iter().filter(|&&a| a != own && self.slots[a as usize].votes > bar);
            offers.clear();
            offers.extend(
                candidates
                    .map(|&a| {
                        (
                            self.slots[a as usize].votes + rest(self, i, a)
                                - own_votes
                                - rest(self, i, own),
                            a,
                        )
                    })
                    .filter(|offer| offer.0 > -reach),
            );
            let Some(best) = (0..offers.len()).max_by(|&a, &b| offers[a].0.total_cmp(&offers[b].0))
            else {
                continue;
            };
            offers.swap(0, best);
            let (mut choice, mut total, mut had_choice) =
                ((0.0, own), 1.0, offers.len() > MOST_OFFERS + 1);
            for k in 0..offers.len().min(MOST_OFFERS + 1) {
                let drawn = if k == 0 { 0 } else { self.rng.random_range(k..offers.len()) };
                offers.swap(k, drawn);
                let ((mut gain, a), j) =
                    (offers[k], self.slots[offers[k].1 as usize].owner as usize);
                if j == NONE as usize {
                    let exposed =
                        |a: u32| self.slots.get(a as usize).map_or(0.0, |slot| slot.matched as f32);
                    gain -= UNSHARED * (exposed(a) - exposed(own)) * f32::from(own != NONE);
                } else if self.is_seed(j) {
                    continue;
                } else {
                    let shared =
                        |a: u32| if a == NONE { 0.0 } else { self.shared(j, a as usize).0 };
                    gain += shared(own) + rest(self, j, own) - shared(a) - rest(self, j, a)
                        + self.mutual(i, j);
                    self.work += 4 * self.networks.degree(0, j);
                }
                had_choice |= gain > -2.0 * reach;
                let odds = (gain * sharpness).min(30.0).exp();
                total += odds;
                if if greedily {
                    gain > choice.0 + 1e-4
                } else {
                    self.rng.random::<f32>() * total < odds
                } {
                    choice = (gain, a);
                }
            }
            undecided.extend(had_choice.then_some(i as u32));
            if choice.1 != own {
                let j = self.slots[choice.1 as usize].owner;
                undecided.extend((j != NONE).then_some(j));
                self.set_all(
                    [(i, choice.1), (j as usize, own)]
                        .into_iter()
                        .filter(|change| change.0 != NONE as usize),
                );
            }
        }
        undecided.sort_unstable();
        undecided.dedup();
        Ok(undecided)
    }

    /// What the votes miss of the edges between two nodes that trade.
    fn mutual(&self, i: usize, j: usize) -> f32 {
        let ([a, b], [left, right]) =
            ([i, j].map(|node| self.partners[node]), &self.networks.classes.views);
        let class = |list: &[(u32, u8)], node: u32| {
            list.binary_search_by_key(&node, |entry| entry.0).ok().map(|at| usize::from(list[at].1))
        };
        let ours = left.iter().filter(|_| a != NONE).filter_map(|view| class(view.of(i), j as u32));
        let worth = |own: usize| {
            right
                .iter()
                .filter_map(|view| class(view.of(a as usize), b))
                .map(|other| self.rules.together[own][other])
                .sum::<f32>()
        };
        ours.map(worth).sum::<f32>() * 2.0 / left.len() as f32
    }
}
