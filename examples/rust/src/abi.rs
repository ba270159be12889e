//! The part of Ingot's abi.h that this program uses.
use std::os::raw::{c_char, c_void};

pub const OK: i32 = 0;
pub const CPU: [i32; 2] = [1, 0];
pub const FLOAT32: DType = DType { code: 2, bits: 32, lanes: 1 };

#[repr(C)]
pub struct DType {
    code: u8,
    bits: u8,
    lanes: u16,
}

#[repr(C)]
pub struct Tensor {
    pub data: *mut c_void,
    pub device: [i32; 2],
    pub ndim: i32,
    pub dtype: DType,
    pub shape: *mut i64,
    pub strides: *mut i64,
    pub byte_offset: u64,
}

pub type Context = *mut c_void;

/// More fields follow these.
#[repr(C)]
pub struct Artifact {
    struct_size: u32,
    abi_version: u32,
    description: *const c_char,
    function_count: i32,
    functions: *const c_void,
    create_pool: *const c_void,
    pub create_context: unsafe extern "C" fn(options: *const c_void, *mut Context) -> i32,
    pub destroy_context: unsafe extern "C" fn(Context),
    pub call: unsafe extern "C" fn(Context, i32, *const Tensor, i32, *mut Tensor, i32) -> i32,
    pub last_error: unsafe extern "C" fn(Context) -> *const c_char,
}
