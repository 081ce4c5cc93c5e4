"""Takes the LLVM IR that goes to NVVM, points its GPU intrinsics at fibers.c and compiles it for the host.

Types, overflow and rounding are therefore the GPU's own.
"""

import ctypes
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from gpuboost_kernels.disk_cache import cache_folder, fetch, store
from gpuboost_kernels.sources import digest

SHARED_BYTES = 64 * 1024  # all that sm_75 has
CHECKED_ASSUMPTION = """
declare void @negative_index() cold noreturn
define internal void @assume(i1 %holds) alwaysinline {
  br i1 %holds, label %fine, label %broken
broken:
  call void @negative_index()
  unreachable
fine:
  ret void
}"""


@cache
def fibers():
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("fibers.c"), f"{folder}/fibers.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)
        llvm.load_library_permanently(library)
        return ctypes.CDLL(library)


def load(compilation):
    """An execution engine that has `thread_main(args)` and `poison()`."""
    fibers()
    machine = llvm.Target.from_default_triple().create_target_machine(opt=1, jit=True)
    path = cache_folder() / f"{compilation.key()}-emulated-{digest(Path(__file__).read_bytes())}"
    _, code = fetch(path) or ("", b"")
    if not code:
        code = machine.emit_object(host_module(*compilation.lowered[:2], machine))
        if compilation.is_cacheable():
            store(path, "thread_main", code)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


def host_module(entry, texts, machine):
    module, *others = (llvm.parse_assembly(retarget(text)) for text in texts)
    for other in others:
        module.link_in(other)
    module.link_in(llvm.parse_assembly(entry_point(module.get_function(entry))))
    module = llvm.parse_assembly(f"{module}\n{poison_shared(module)}".replace(" ptx_kernel ", " "))
    declared = [f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
    if missing := [name for name in declared if not hasattr(fibers(), name)]:
        raise NotImplementedError(f"fibers.c lacks {missing}")
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(module, passes)
    return module


def retarget(text):
    text = re.sub(r"^target (triple|datalayout) = .*$", "", text, flags=re.M)
    text = re.sub(r'^@"?llvm\.used"? = .*$', "", text, flags=re.M)
    text = re.sub(r"call i32 asm .*dynamic_smem_size.*$", f"add i32 {SHARED_BYTES}, 0", text, flags=re.M)
    text = re.sub(r'@"?llvm\.nvvm\.([\w.]+)"?', lambda m: "@nvvm_" + m[1].replace(".", "_"), text)
    text = re.sub(r'^declare void @"?llvm\.assume\b.*$', CHECKED_ASSUMPTION, text, flags=re.M)
    text = re.sub(r'@"?llvm\.assume"?', "@assume", text)
    for name in re.findall(r'^(@"?[\w.]+"?) = external addrspace\(3\) global \[0 x', text, flags=re.M):
        text = re.sub(re.escape(name) + r"(?![\w.])", "@dynamic_shared", text)
    return text


def poison_shared(module):
    """IR for poison(), which fills the static shared arrays with rubbish before each block."""
    arrays = re.findall(r"^(@\S+) = .*addrspace\(3\) global (\[[1-9]\d* x \w+\])", str(module), flags=re.M)
    fills = (
        f"call void @llvm.memset.p3.i64(ptr addrspace(3) {name}, i8 85, "
        f"i64 ptrtoint (ptr getelementptr ({kind}, ptr null, i64 1) to i64), i1 true)\n"
        for name, kind in arrays
    )
    return f"define void @poison() {{\n{''.join(fills)}ret void\n}}"


def entry_point(function):
    """IR for thread_main(args), which unpacks an array of 8-byte arguments and calls the kernel."""
    kinds = [str(argument.type) for argument in function.arguments]
    loads = (
        f"%p{i} = getelementptr i64, ptr %args, i64 {i}\n%a{i} = load {kind}, ptr %p{i}\n"
        for i, kind in enumerate(kinds)
    )
    arguments = ", ".join(f"{kind} %a{i}" for i, kind in enumerate(kinds))
    return (
        f'declare void @"{function.name}"({", ".join(kinds)})\n'
        f"define void @thread_main(ptr %args) {{\n{''.join(loads)}"
        f'call void @"{function.name}"({arguments})\nret void\n}}'
    )
