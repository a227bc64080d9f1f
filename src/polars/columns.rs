//! Views of a Polars column's Arrow buffers. Structs and fixed-size arrays unfold into their fields.

use polars::prelude::*;
use polars_arrow::array::{Array, BooleanArray, FixedSizeListArray, PrimitiveArray, StructArray, Utf8ViewArray};
use polars_arrow::bitmap::Bitmap;
use polars_arrow::types::NativeType;

use super::units::{in_common_units, show};
use crate::kernels::bitmap::Bits;
use crate::table::column::{BLOCK, Source};
use crate::table::values::{
    Number, Numbers, SHORT_TEXT, Strided, Text, Values, short_text_key, short_text_keys, text_key,
};

/// Where a field's value for row `r` lies in its array: at `offset + r * stride`.
#[derive(Clone, Copy)]
struct Layout {
    offset: usize,
    stride: usize,
}

impl Layout {
    fn at(self, row: usize) -> usize {
        self.offset + row * self.stride
    }
}

/// A column that is not nested, which owns the buffers that its `Source` borrows.
pub struct Leaf {
    name: String,
    dtype: DataType,
    array: Box<dyn Array>,
    layout: Layout,
    len: usize,
    /// Its own null masks and those of the columns that it lies in.
    masks: Vec<(Bitmap, Layout)>,
}

pub fn unfold(name: &str, series: &Series) -> PolarsResult<Vec<Leaf>> {
    let mut leaves = Vec::new();
    let whole = Leaf {
        name: name.to_owned(),
        dtype: series.dtype().clone(),
        array: series.rechunk().chunks()[0].clone(),
        layout: Layout { offset: 0, stride: 1 },
        len: series.len(),
        masks: Vec::new(),
    };
    whole.unfold(&mut leaves)?;
    Ok(leaves)
}

fn downcast<T: 'static>(array: &dyn Array) -> PolarsResult<&T> {
    array.as_any().downcast_ref().ok_or_else(|| polars_err!(ComputeError: "unexpected Arrow type {:?}", array.dtype()))
}

impl Leaf {
    fn unfold(mut self, leaves: &mut Vec<Leaf>) -> PolarsResult<()> {
        self.dtype = self.dtype.to_storage();
        self.masks
            .extend(self.array.validity().filter(|mask| mask.unset_bits() > 0).map(|mask| (mask.clone(), self.layout)));
        let child = |name, dtype: &DataType, array: &dyn Array, layout| Leaf {
            name,
            dtype: dtype.clone(),
            array: array.to_boxed(),
            layout,
            len: self.len,
            masks: self.masks.clone(),
        };
        match &self.dtype {
            DataType::Struct(fields) => {
                for (field, array) in fields.iter().zip(downcast::<StructArray>(&*self.array)?.values()) {
                    child(format!("{}.{}", self.name, field.name), &field.dtype, &**array, self.layout)
                        .unfold(leaves)?;
                }
            }
            DataType::Array(inner, size) => {
                let array = downcast::<FixedSizeListArray>(&*self.array)?.values();
                for index in 0..*size {
                    let layout =
                        Layout { offset: self.layout.offset * size + index, stride: self.layout.stride * size };
                    child(format!("{}[{index}]", self.name), inner, &**array, layout).unfold(leaves)?;
                }
            }
            _ => leaves.push(self),
        }
        Ok(())
    }

    pub fn source(&self) -> PolarsResult<Source<'_>> {
        let mut valid = match self.masks.as_slice() {
            [] => None,
            [(mask, layout)] => Some(self.bits(mask, *layout)),
            masks => {
                Some(Bits::from_fn(self.len, |row| masks.iter().all(|(mask, layout)| mask.get_bit(layout.at(row)))))
            }
        };
        let values = match &self.dtype {
            DataType::Null => {
                valid = Some(Bits::from_fn(self.len, |_| false));
                Values::Flags(Bits::from_fn(self.len, |_| false))
            }
            DataType::Boolean => {
                Values::Flags(self.bits(downcast::<BooleanArray>(&*self.array)?.values(), self.layout))
            }
            DataType::String => Values::Text(Box::new(Strings { array: downcast(&*self.array)?, layout: self.layout })),
            DataType::Categorical(_, mapping) | DataType::Enum(_, mapping) => Values::Text(Box::new(Categories {
                is_ordered: self.dtype.is_enum(),
                ..Categories::new(self.numbers()?, mapping, self.len)
            })),
            _ => Values::Numbers(in_common_units(self.numbers()?, &self.dtype)),
        };
        Ok(Source {
            name: self.name.clone(),
            values,
            valid,
            show: show(&self.dtype),
            is_time: self.dtype.is_temporal(),
        })
    }

    fn bits<'a>(&self, bitmap: &'a Bitmap, layout: Layout) -> Bits<'a> {
        if layout.stride == 1 {
            let (bytes, offset, _) = bitmap.as_slice();
            Bits::new(bytes, offset)
        } else {
            Bits::from_fn(self.len, |row| bitmap.get_bit(layout.at(row)))
        }
    }

    fn numbers(&self) -> PolarsResult<Box<dyn Numbers + '_>> {
        match self.dtype.to_physical() {
            DataType::Int8 => self.typed::<i8>(),
            DataType::Int16 => self.typed::<i16>(),
            DataType::Int32 => self.typed::<i32>(),
            DataType::Int64 => self.typed::<i64>(),
            DataType::Int128 => self.typed::<i128>(),
            DataType::UInt8 => self.typed::<u8>(),
            DataType::UInt16 => self.typed::<u16>(),
            DataType::UInt32 => self.typed::<u32>(),
            DataType::UInt64 => self.typed::<u64>(),
            DataType::UInt128 => self.typed::<u128>(),
            DataType::Float16 => self.typed::<pf16>(),
            DataType::Float32 => self.typed::<f32>(),
            _ => self.typed::<f64>(),
        }
    }

    fn typed<T: Number + NativeType>(&self) -> PolarsResult<Box<dyn Numbers + '_>> {
        let values: &[T] = downcast::<PrimitiveArray<T>>(&*self.array)?.values();
        Ok(Box::new(Strided { values, offset: self.layout.offset, stride: self.layout.stride }))
    }
}

impl Number for pf16 {
    fn to_f64(self) -> f64 {
        f32::from(self).into()
    }

    fn identity(self) -> u64 {
        f32::from(self).identity()
    }
}

struct Strings<'a> {
    array: &'a Utf8ViewArray,
    layout: Layout,
}

impl Text for Strings<'_> {
    fn get(&self, row: usize) -> &str {
        self.array.value(self.layout.at(row))
    }

    #[inline(always)]
    fn key(&self, row: usize) -> u64 {
        let view = self.array.views()[self.layout.at(row)];
        if view.length as usize <= SHORT_TEXT { short_text_key(view.as_u128()) } else { text_key(self.get(row)) }
    }

    fn keys(&self, first: usize, out: &mut [u64]) {
        let mut any_left = self.layout.stride != 1;
        if !any_left {
            let views: &[[u64; 2]] = bytemuck::cast_slice(&self.array.views()[self.layout.at(first)..][..out.len()]);
            any_left = short_text_keys(views, out);
        }
        if any_left {
            out.iter_mut().enumerate().for_each(|(row, slot)| *slot = self.key(first + row));
        }
    }
}

/// Codes mean nothing outside one process, so categories are known by their strings.
struct Categories<'a> {
    codes: Vec<u32>,
    mapping: &'a CategoricalMapping,
    keys: Vec<u64>,
    is_ordered: bool,
}

impl<'a> Categories<'a> {
    fn new(numbers: Box<dyn Numbers + '_>, mapping: &'a CategoricalMapping, len: usize) -> Self {
        let (mut codes, mut block) = (Vec::with_capacity(len), [0.0; BLOCK]);
        for first in (0..len).step_by(BLOCK) {
            let block = &mut block[..BLOCK.min(len - first)];
            numbers.read(first, block);
            codes.extend(block.iter().map(|&code| code as u32));
        }
        let key = |code| text_key(mapping.cat_to_str(code as u32).unwrap_or_default());
        // All columns may share one large mapping, and then a table of its keys would cost more than it saves.
        let keys = (0..mapping.num_cats_upper_bound().min(len)).map(key).collect();
        Self { codes, mapping, keys, is_ordered: false }
    }
}

impl Text for Categories<'_> {
    fn rank(&self, row: usize) -> Option<u32> {
        self.is_ordered.then(|| self.codes[row])
    }

    fn get(&self, row: usize) -> &str {
        self.mapping.cat_to_str(self.codes[row]).unwrap_or_default()
    }

    #[inline(always)]
    fn key(&self, row: usize) -> u64 {
        self.keys.get(self.codes[row] as usize).copied().unwrap_or_else(|| text_key(self.get(row)))
    }
}
