//! What the vectors do not cover of printing: our additions, and bad input.

use std::fmt::Write;

use llmdump::print::Printer;
use llmdump::{Cause, DType, Form, Quantization, Tensor, Value};

fn flat(dtype: DType, bytes: &[u8], elements: usize) -> String {
    Printer::new(Tensor::from_bytes(dtype, bytes, &[elements])).to_string()
}

#[test]
fn a_view_prints_in_row_major_order() {
    let transposed = Tensor::strided(DType::U8, &[0, 1, 2, 3, 4, 5], &[3, 2], &[1, 3]);
    assert_eq!(Printer::new(transposed).to_string(), "tensor(sizes=[3, 2], [0, 3, 1, 4, 2, 5])");
    let reversed = Tensor::strided(DType::U8, b"cba", &[3], &[-1]).unwrap();
    assert_eq!(Printer::new(Value::with_form(Form::Text, reversed)).to_string(), "\"abc\"");
}

#[test]
fn narrow_and_packed_types_show_their_values() {
    assert_eq!(flat(DType::F8E4M3, &[0x38, 0x7e, 0x01, 0xff], 4), "tensor(sizes=[4], [1., 448., 0.00195312, -nan])");
    assert_eq!(flat(DType::F8E5M2, &[0x3c, 0x7b, 0xfc], 3), "tensor(sizes=[3], [1., 57344., -inf])");
    assert_eq!(flat(DType::U2, &[0b1110_0100, 0b10], 5), "tensor(sizes=[5], [0, 1, 2, 3, 2])");
    assert_eq!(flat(DType::I2, &[0b1110_0100], 4), "tensor(sizes=[4], [0, 1, -2, -1])");
    assert_eq!(flat(DType::U4, &[0xf1, 0x08], 3), "tensor(sizes=[3], [1, 15, 8])");
    assert_eq!(flat(DType::U64, &[0xff; 8], 1), "tensor(sizes=[1], [18446744073709551615])");
}

#[test]
fn ggml_blocks_are_decoded_where_they_can_be() {
    let q8_0: Vec<u8> = [0x00, 0x38].into_iter().chain(0..32).collect();
    assert_eq!(flat(DType::from_ggml(8), &q8_0, 32), "tensor(sizes=[32], [0., 0.5, 1., ..., 14.5, 15., 15.5])");
    assert_eq!(
        flat(DType::from_ggml(16), &[0; 66], 256),
        "tensor(sizes=[256], [<unhandled scalar type ggml_iq2_xxs>])"
    );
}

#[test]
fn scales_apply_only_when_asked_for() {
    let stored = Tensor::new(&[1i8, 2, 3, 4], &[2, 2]).unwrap();
    let scaled = stored.with_quantization(Quantization::per_axis(0, &[0.5, 2.0], &[0, 3]));
    assert_eq!(Printer::new(scaled).dequantized().to_string(), "tensor(sizes=[2, 2], [0.5, 1., 0., 2.])");
    assert_eq!(Printer::new(scaled).to_string(), "tensor(sizes=[2, 2], [1, 2, 3, 4])");
    assert_eq!(Printer::new(stored).dequantized().to_string(), "tensor(sizes=[2, 2], [1, 2, 3, 4])");
}

#[test]
fn the_nested_layout_elides_each_axis() {
    let counting: Vec<i32> = (0..27).collect();
    let expected = "tensor(sizes=[3, 3, 3],
  [[[ 0, ...,  2],
    ...,
    [ 6, ...,  8]],

   ...,

   [[18, ..., 20],
    ...,
    [24, ..., 26]]])";
    assert_eq!(Printer::new(Tensor::new(&counting, &[3, 3, 3])).nested().edge_items(1).to_string(), expected);
}

#[test]
fn the_nested_layout_wraps_long_rows_and_leaves_odd_shapes_flat() {
    let nested = |elements: &[u8], shape: &[usize]| {
        let flat = Tensor::new(elements, &[elements.len()]);
        Printer::new(flat).with_sizes(shape).unwrap().nested().unelided().to_string()
    };
    assert_eq!(nested(&[1; 11], &[1, 11]), "tensor(sizes=[1, 11],\n  [[1, 1, 1, 1, 1, 1, 1, 1, 1, 1,\n    1]])");
    assert_eq!(nested(&[7], &[]), "tensor(sizes=[], [7])");
    assert_eq!(nested(&[], &[1 << 30, 0]), "tensor(sizes=[1073741824, 0], [])");
    assert!(nested(&[7], &[1; 100_000]).ends_with("], [7])"));
}

/// Reading all 2^30 elements would take minutes in a debug build.
#[test]
fn an_elided_print_skips_what_it_does_not_show() {
    let huge = Printer::new(Tensor::strided(DType::U8, &[9], &[1 << 15, 1 << 15], &[0, 0])).edge_items(1);
    assert_eq!(huge.to_string(), "tensor(sizes=[32768, 32768], [9, ..., 9])");
    assert_eq!(huge.nested().to_string(), "tensor(sizes=[32768, 32768],\n  [[9, ..., 9],\n   ...,\n   [9, ..., 9]])");
}

#[test]
fn broken_utf8_is_escaped_byte_by_byte() {
    let text = |bytes| Printer::new(Value::text(bytes)).to_string();
    assert_eq!(text(b"\xe4\xb8"), r#""\xe4\xb8""#);
    assert_eq!(text(b"\x96a\xe4\xb8\x96\xffb\xc3("), r#""\x96a世\xffb\xc3(""#);
    assert_eq!(text(br"\xe4"), r#""\\xe4""#);
}

#[test]
fn text_for_the_log_cannot_drive_a_terminal() {
    let text = Printer::new("a\n\t\r\x1b[2J\0\u{9b}\u{202e}é").for_log().to_string();
    assert_eq!(text, r#""a\n\t\r\u{1b}[2J\u{0}\u{9b}\u{202e}é""#);
}

#[test]
fn long_text_for_the_log_is_cut_between_characters() {
    let elided = |text: &str| Printer::new(text).for_log().edge_items(1).to_string();
    assert_eq!(elided(&"世".repeat(100)), format!("(len=300)\"{0}\"...\"{0}\"", "世".repeat(26)));
    assert_eq!(elided(&"x".repeat(160)), format!("\"{}\"", "x".repeat(160)));
}

#[test]
fn bytes_are_hexadecimal() {
    assert_eq!(Printer::new(Value::bytes(&[0, 1, 0xff])).edge_items(1).to_string(), "(len=3)[0x00, ..., 0xff]");
}

#[test]
fn a_bad_tensor_says_why() {
    let printer = Printer::new(Tensor::new(&[0u8], &[1; 9]));
    assert_eq!(printer.to_string(), "<invalid value: the shape has more than 8 axes>");
    let pair = Printer::new(Tensor::new(&[1, 2], &[2]));
    for sizes in [&[3][..], &[], &[2, 0], &[usize::MAX, usize::MAX]] {
        assert_eq!(pair.with_sizes(sizes).unwrap_err().cause(), Cause::BadTensor);
    }
    assert_eq!(Printer::new("ab").with_sizes(&[2]).unwrap_err().cause(), Cause::BadTensor);
}

#[test]
fn a_full_writer_stops_the_print() {
    let printer = Printer::new(Tensor::strided(DType::U8, &[9], &[1 << 30], &[0])).unelided();
    assert!(write!(heapless::String::<64>::new(), "{printer}").is_err());
}
