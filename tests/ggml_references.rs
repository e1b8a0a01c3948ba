//! Compares with the files that `.ci/steps/30-numerics.sh` has libggml, gguf and ml-dtypes write.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use llmdump::{DType, Scalar, Tensor};

fn references() -> PathBuf {
    std::env::var_os("LLMDUMP_REFERENCES").expect("LLMDUMP_REFERENCES names no folder").into()
}

fn block_types() -> impl Iterator<Item = DType> {
    (0..256).map(DType::from_ggml).filter(|dtype| matches!(dtype, DType::Ggml(_)))
}

#[test]
#[ignore = "run by .ci/steps/30-numerics.sh"]
fn the_table_of_types_is_libggmls() {
    let theirs = fs::read_to_string(references().join("types.txt")).unwrap();
    // An older libggml lacks the last types.
    let last: u32 = theirs.lines().last().unwrap().split(' ').next().unwrap().parse().unwrap();
    let ours = (0..=last).filter_map(|id| {
        let dtype = DType::from_ggml(id);
        let (elements, bits) = dtype.block()?;
        Some(format!("{id} {} {elements} {}\n", dtype.to_string().trim_start_matches("ggml_"), bits / 8))
    });
    assert_eq!(ours.collect::<String>(), theirs.replace("f8_e4m3", "f8e4m3"));
}

#[test]
#[ignore = "run by .ci/steps/30-numerics.sh"]
fn every_element_has_the_same_bits() {
    let mut compared = BTreeSet::new();
    for path in fs::read_dir(references()).unwrap().map(|entry| entry.unwrap().path()) {
        let Some(case) = path.file_name().unwrap().to_str().unwrap().strip_suffix(".bytes") else { continue };
        let dtype: DType = case.split('.').next().unwrap().parse().unwrap();
        if !dtype.is_decodable() {
            continue;
        }
        let (data, expected) = (fs::read(&path).unwrap(), fs::read(path.with_extension("f32")).unwrap());
        let expected: Vec<f32> = expected.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        let tensor = Tensor::from_bytes(dtype, &data, &[expected.len()]).unwrap();
        let mut bulk = vec![0.0; expected.len()];
        tensor.dequantize_into(0, &mut bulk).unwrap();
        for (index, (&theirs, &bulk)) in expected.iter().zip(&bulk).enumerate() {
            for ours in [bulk, tensor.get(index).map(Scalar::to_f64).unwrap() as f32] {
                let same = ours.to_bits() == theirs.to_bits() || ours.is_nan() && theirs.is_nan();
                assert!(same, "{case}[{index}]: {ours:?} is not {theirs:?}");
            }
        }
        compared.insert(case.to_owned());
    }
    println!("{compared:?}");
    let known = fs::read_to_string(references().join("types.txt")).unwrap();
    let is_known = |dtype: &DType| known.contains(&format!(" {} ", dtype.to_string().trim_start_matches("ggml_")));
    for dtype in block_types().filter(|dtype| dtype.is_decodable()).filter(is_known) {
        assert!(compared.contains(&format!("{dtype}.libggml")), "{dtype} has no reference");
    }
    assert!(compared.contains("ggml_q4_k.gguf") && compared.contains("f8e4m3.ml_dtypes"));
}
