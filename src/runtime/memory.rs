//! A process's memory: one value of each type that its controllers use.

use std::{
    any::{Any, TypeId, type_name},
    hash::{Hash, Hasher},
};

use super::footprint::Resource;
use crate::api::{Shared, digest};

/// What a controller can keep between steps. It starts at its default, and a restart loses it.
pub trait Remembered: Clone + Default + Hash + Send + Sync + 'static {}

impl<M: Clone + Default + Hash + Send + Sync + 'static> Remembered for M {}

pub trait Cell: Any + Send + Sync {
    fn duplicate(&self) -> Box<dyn Cell>;
    fn digest(&self) -> u128;
}

impl<M: Remembered> Cell for Shared<M> {
    fn duplicate(&self) -> Box<dyn Cell> {
        Box::new(self.clone())
    }

    fn digest(&self) -> u128 {
        digest(self)
    }
}

/// A cell is `None` while it is lent out.
#[derive(Default)]
pub struct Memory(Vec<(TypeId, Option<Box<dyn Cell>>)>);

const LENT: &str = "this memory is already borrowed by an enclosing `with`";

/// The value in a cell that [`Memory::lend`] gave for the same type.
pub fn open<M: Remembered>(cell: &mut dyn Cell) -> &mut M {
    (cell as &mut dyn Any).downcast_mut::<Shared<M>>().expect("a cell holds the type that it is filed under")
}

impl Memory {
    pub fn get<M: Remembered>(&self) -> Option<&M> {
        Resource::Memory(type_name::<M>()).read();
        let (_, cell) = self.0.iter().find(|(id, _)| *id == TypeId::of::<M>())?;
        let cell: &dyn Any = cell.as_deref().expect(LENT);
        cell.downcast_ref::<Shared<M>>().map(|value| &**value)
    }

    pub fn get_mut<M: Remembered>(&mut self) -> &mut M {
        Resource::Memory(type_name::<M>()).write();
        open(self.place::<M>().as_deref_mut().expect(LENT))
    }

    pub fn lend<M: Remembered>(&mut self) -> Box<dyn Cell> {
        Resource::Memory(type_name::<M>()).write();
        self.place::<M>().take().expect(LENT)
    }

    pub fn take_back<M: Remembered>(&mut self, cell: Box<dyn Cell>) {
        *self.place::<M>() = Some(cell);
    }

    fn place<M: Remembered>(&mut self) -> &mut Option<Box<dyn Cell>> {
        let at = self.0.iter().position(|(id, _)| *id == TypeId::of::<M>()).unwrap_or_else(|| {
            self.0.push((TypeId::of::<M>(), Some(Box::new(Shared::<M>::default()))));
            self.0.len() - 1
        });
        &mut self.0[at].1
    }
}

impl Clone for Memory {
    fn clone(&self) -> Self {
        Self(self.0.iter().map(|(id, cell)| (*id, cell.as_ref().map(|cell| cell.duplicate()))).collect())
    }
}

impl Hash for Memory {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let cells = self.0.iter().filter_map(|(id, cell)| Some(digest(&(id, cell.as_ref()?.digest()))));
        state.write_u128(cells.fold(0, u128::wrapping_add));
    }
}
