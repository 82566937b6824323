//! Each host's queue of launches. A slow host delays only the launches that need it.

use std::collections::VecDeque;

use super::schedule::Slot;

pub struct Queues {
    slots: Vec<Slot>,
    by_host: Vec<VecDeque<usize>>,
    running: Vec<Running>,
    /// Hosts whose next launch may have become possible.
    to_look_at: Vec<usize>,
}

/// The launches under way on one host.
#[derive(Clone, Default)]
struct Running {
    count: usize,
    /// They all have the same.
    round: u32,
    is_return: bool,
}

impl Running {
    fn admits(&self, slot: &Slot) -> bool {
        self.count == 0 || (self.round, self.is_return) == (slot.round, slot.is_return)
    }

    fn add(&mut self, slot: &Slot) {
        *self = Self { count: self.count + 1, round: slot.round, is_return: slot.is_return };
    }
}

impl Queues {
    pub fn new(hosts: usize) -> Self {
        Self {
            slots: Vec::new(),
            by_host: vec![VecDeque::new(); hosts],
            running: vec![Default::default(); hosts],
            to_look_at: Vec::new(),
        }
    }

    /// Replaces all that has not started.
    pub fn fill(&mut self, slots: Vec<Slot>) {
        self.by_host.iter_mut().for_each(VecDeque::clear);
        for (index, slot) in slots.iter().enumerate() {
            slot.hosts().for_each(|host| self.by_host[host].push_back(index));
        }
        self.slots = slots;
        self.to_look_at = (0..self.by_host.len()).rev().collect();
    }

    /// A launch that is next on all of its hosts, where nothing of another round runs.
    pub fn take(&mut self) -> Option<Slot> {
        while let Some(host) = self.to_look_at.pop() {
            let Some(&index) = self.by_host[host].front() else { continue };
            let slot = &self.slots[index];
            if slot.hosts().all(|host| self.by_host[host].front() == Some(&index) && self.running[host].admits(slot)) {
                for host in slot.hosts() {
                    self.by_host[host].pop_front();
                    self.running[host].add(slot);
                    self.to_look_at.push(host);
                }
                return Some(slot.clone());
            }
        }
        None
    }

    /// For a launch that was running before these queues were.
    pub fn occupy(&mut self, slot: &Slot) {
        slot.hosts().for_each(|host| self.running[host].add(slot));
    }

    pub fn finish(&mut self, slot: &Slot) {
        for host in slot.hosts() {
            self.running[host].count -= 1;
            self.to_look_at.push(host);
        }
    }
}
