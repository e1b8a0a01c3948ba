//! The cases of `format.jsonl`.

use llmdump::print::{Printer, tensor_list};
use llmdump::{DType, Tensor};
use serde_json::Value;

#[test]
fn format() {
    super::check("format.jsonl", |case| print(&case["value"], case["edge_items"].as_i64()).into());
}

fn print(value: &Value, edge_items: Option<i64>) -> String {
    let show = |printer: Printer<'_>| elided(printer, edge_items).to_string();
    let items = || value["items"].as_array().unwrap().iter();
    match value["kind"].as_str().unwrap() {
        "none" => show(Printer::none()),
        "bool" => show(Printer::new(value["value"].as_bool().unwrap())),
        "int" => show(Printer::new(value["value"].as_i64().unwrap())),
        "double" => show(Printer::new(f64::from_bits(bits(value)))),
        "string" => show(Printer::new(value["value"].as_str().unwrap())),
        "unknown" => show(Printer::unknown(value["tag"].as_i64().unwrap())),
        "bool_list" => show(Printer::new(&items().map(|item| item.as_bool().unwrap()).collect::<Vec<_>>())),
        "int_list" => show(Printer::new(&items().map(|item| item.as_i64().unwrap()).collect::<Vec<_>>())),
        "double_list" => show(Printer::new(&items().map(|item| f64::from_bits(bits(item))).collect::<Vec<_>>())),
        "tensor" => show(Stored::new(value).printer()),
        "tensor_list" | "optional_tensor_list" => {
            let stored: Vec<_> = items().map(|item| (!item.is_null()).then(|| Stored::new(item))).collect();
            let printers = stored.iter().map(|item| item.as_ref().map_or(Printer::none(), Stored::printer));
            tensor_list(printers.map(|printer| elided(printer, edge_items))).to_string()
        }
        other => panic!("unknown kind {other}"),
    }
}

fn elided(printer: Printer<'_>, edge_items: Option<i64>) -> Printer<'_> {
    edge_items.map_or(printer, |count| printer.edge_items(count))
}

/// The bit pattern of a number or a bool.
fn bits(element: &Value) -> u64 {
    match element {
        Value::Bool(value) => u64::from(*value),
        Value::String(hex) => u64::from_str_radix(hex, 16).unwrap(),
        Value::Object(double) => bits(&double["bits"]),
        integer => integer.as_i64().unwrap() as u64,
    }
}

struct Stored {
    dtype: DType,
    sizes: Vec<usize>,
    bytes: Vec<u8>,
}

impl Stored {
    fn new(tensor: &Value) -> Self {
        let dtype = match tensor["dtype"].as_str().unwrap() {
            "other" => DType::Other(tensor["code"].as_u64().unwrap().try_into().unwrap()),
            name => name.parse().unwrap(),
        };
        let width = dtype.block().map_or(0, |(_, bits)| bits / 8);
        let data = tensor["data"].as_array().into_iter().flatten();
        let bytes = data.flat_map(|element| bits(element).to_le_bytes().into_iter().take(width)).collect();
        Self { dtype, sizes: serde_json::from_value(tensor["sizes"].clone()).unwrap(), bytes }
    }

    fn printer(&self) -> Printer<'_> {
        if self.sizes.len() <= llmdump::MAX_RANK {
            return Printer::new(Tensor::from_bytes(self.dtype, &self.bytes, &self.sizes));
        }
        let flat = Tensor::from_bytes(self.dtype, &self.bytes, &[self.sizes.iter().product()]);
        Printer::new(flat).with_sizes(&self.sizes).unwrap()
    }
}
