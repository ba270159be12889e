//! Reads a digit with a model that build.rs has linked into this program. Try `cargo run`.
mod abi;

use std::{ffi::CStr, ptr};

extern "C" {
    fn ingot_digits() -> &'static abi::Artifact;
}

fn tensor(elements: &mut [f32], shape: &mut [i64]) -> abi::Tensor {
    abi::Tensor {
        data: elements.as_mut_ptr().cast(),
        device: abi::CPU,
        ndim: shape.len() as i32,
        dtype: abi::FLOAT32,
        shape: shape.as_mut_ptr(),
        strides: ptr::null_mut(),
        byte_offset: 0,
    }
}

fn score(mut pixels: [f32; 64]) -> Result<[f32; 10], String> {
    let (mut image_shape, mut scores_shape) = ([1, 1, 8, 8], [1, 10]);
    let mut scores = [0.0; 10];
    let image = tensor(&mut pixels, &mut image_shape);
    let mut output = tensor(&mut scores, &mut scores_shape);
    // SAFETY: each tensor's memory has its shape's size, and outlives the call.
    unsafe {
        let model = ingot_digits();
        let mut context = ptr::null_mut();
        let failed = (model.create_context)(ptr::null(), &mut context) != abi::OK
            || (model.call)(context, 0, &image, 1, &mut output, 1) != abi::OK;
        let error = CStr::from_ptr((model.last_error)(context)).to_string_lossy().into_owned();
        (model.destroy_context)(context);
        if failed {
            return Err(error);
        }
    }
    Ok(scores)
}

fn main() -> Result<(), String> {
    let seven = b"..+####...+++##......#+...+###+...+##++....##......#+.....+#....";
    let scores = score(seven.map(|pixel| match pixel {
        b'#' => 1.0,
        b'+' => 0.5,
        _ => 0.0,
    }))?;
    let best = (0..10).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap();
    println!("This is a {best}.");
    Ok(())
}
