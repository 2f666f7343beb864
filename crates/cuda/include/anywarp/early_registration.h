/* For the host pass, when it is given a GPU binary. Clang registers a file's kernels and variables after that file's
 * static constructors have run, but those may launch kernels. So its registration is also listed as an early
 * constructor; the runtime counts the second call and does nothing more. */
#pragma once

/* Without a kernel or a variable, clang would emit no registration to refer to. */
static __attribute__((device, used)) char __anywarp_registration_anchor;

#ifdef __APPLE__
__asm__(".pushsection __DATA,__mod_init_func,mod_init_funcs\n.p2align 3\n.quad ___cuda_module_ctor\n.popsection");
#else
__asm__(".pushsection .init_array.00101,\"aw\",%init_array\n.p2align 3\n.quad __cuda_module_ctor\n.popsection");
#endif
