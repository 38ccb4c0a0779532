# diffusion-rs-sys passes no settings to ggml, which would then be built for this machine alone.
foreach(name NATIVE SSE42 AVX AVX2 BMI2 FMA F16C)
    if(DEFINED ENV{GGML_${name}})
        set(GGML_${name} $ENV{GGML_${name}} CACHE BOOL "" FORCE)
    endif()
endforeach()
