# Adjusts the engines' CMake builds, which their crates run. It is read as the toolchain file, the one
# setting that all of them pass on, and then again after each engine's `project()`.

if(NOT CMAKE_PROJECT_INCLUDE)
    set(CMAKE_PROJECT_INCLUDE "${CMAKE_CURRENT_LIST_FILE}")
endif()
if(NOT CMAKE_CXX_COMPILER_LOADED OR NOT CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
    return()
endif()

# ggml chooses its own architectures before CMake looks at CUDAARCHS, and only the image engine's
# crate reads GFX_NAME.
if(DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES "$ENV{CUDAARCHS}")
endif()
if(DEFINED ENV{GFX_NAME})
    set(GPU_TARGETS "$ENV{GFX_NAME}")
endif()

# Gives sources of a target another -O level. The later flag wins over the build type's.
function(inferna_optimise target level pattern)
    get_target_property(sources ${target} SOURCES)
    get_target_property(folder ${target} SOURCE_DIR)
    list(FILTER sources INCLUDE REGEX "${pattern}")
    foreach(source IN LISTS sources)
        get_filename_component(source "${source}" ABSOLUTE BASE_DIR "${folder}")
        set_property(SOURCE "${source}" TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_OPTIONS ${level})
    endforeach()
endfunction()

# ggml does the computing, and keeps -O3. The code above it mostly loads files and builds graphs.
function(inferna_adjust_llama)
    target_compile_options(llama PRIVATE -O1)
    inferna_optimise(llama -O2 "llama-(batch|context|kv-cache|vocab)[.]cpp|unicode[.]cpp")
    inferna_optimise(llama -O0 "llama-(chat|model-saver|quant)[.]cpp")
    if(TARGET mtmd)
        target_compile_options(mtmd PRIVATE -O1)
        inferna_optimise(mtmd -O2 "mtmd-(audio|image)[.]cpp")
        # Most of this file is codecs that are never called: inferna-media decodes.
        inferna_optimise(mtmd -O0 "mtmd-helper[.]cpp")
        get_target_property(graphs mtmd SOURCES)
        get_target_property(folder mtmd SOURCE_DIR)
        list(FILTER graphs INCLUDE REGEX "^models/.*[.]cpp")
        list(TRANSFORM graphs PREPEND "${folder}/")
        set_source_files_properties(${graphs} TARGET_DIRECTORY mtmd PROPERTIES UNITY_GROUP graphs)
        set_target_properties(mtmd PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    endif()
endfunction()

# Only whisper.cpp's source is used, but its crate expects these libraries to exist.
function(inferna_adjust_whisper)
    file(WRITE "${CMAKE_BINARY_DIR}/empty.cpp" "")
    foreach(target whisper ggml ggml-base ggml-cpu ggml-blas)
        if(TARGET ${target})
            set_property(TARGET ${target} PROPERTY SOURCES "${CMAKE_BINARY_DIR}/empty.cpp")
        endif()
    endforeach()
endfunction()

function(inferna_adjust_diffusion)
    target_compile_options(stable-diffusion PRIVATE -O1)
    if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT DEFINED ENV{INFERNA_EMBED_ARRAYS})
        return()
    endif()
    # Its vocabularies are 240 MB of array literals, which take a compiler minutes and gigabytes.
    set(original "${CMAKE_SOURCE_DIR}/src/tokenizers/vocab")
    set(copy "${CMAKE_BINARY_DIR}/vocab")
    execute_process(COMMAND $ENV{INFERNA_EMBED_ARRAYS} "${original}" "${copy}" COMMAND_ERROR_IS_FATAL ANY)
    set_source_files_properties("${original}/vocab.cpp" PROPERTIES HEADER_FILE_ONLY ON)
    set_source_files_properties("${copy}/vocab.cpp" PROPERTIES COMPILE_OPTIONS "-I${copy};-Wa,-I${copy}")
    target_sources(stable-diffusion PRIVATE "${copy}/vocab.cpp")
endfunction()

if(PROJECT_NAME STREQUAL "whisper.cpp")
    # Its crate passes on the switches that are meant for llama.cpp.
    foreach(name CUDA HIP METAL OPENCL SYCL VULKAN)
        set(GGML_${name} OFF CACHE BOOL "" FORCE)
    endforeach()
    cmake_language(DEFER CALL inferna_adjust_whisper)
elseif(PROJECT_NAME STREQUAL "stable-diffusion")
    # Its crate passes on no settings, so ggml would be built for this machine alone.
    foreach(name NATIVE SSE42 AVX AVX2 BMI2 FMA F16C CPU_ARM_ARCH)
        if(DEFINED ENV{GGML_${name}})
            set(GGML_${name} $ENV{GGML_${name}} CACHE STRING "" FORCE)
        endif()
    endforeach()
    # It would call the driver's library directly, and so not start on a machine without one.
    set(GGML_CUDA_NO_VMM ON CACHE BOOL "" FORCE)
    if(NOT MSVC)
        cmake_language(DEFER CALL inferna_adjust_diffusion)
    endif()
elseif(PROJECT_NAME STREQUAL "Opus" AND NOT MSVC)
    cmake_language(DEFER CALL target_compile_options opus PRIVATE -O1)
elseif(PROJECT_NAME STREQUAL "llama.cpp" AND NOT MSVC)
    # For any Arm CPU but this one, its crate asks for the first version, without dot products.
    if(DEFINED ENV{GGML_CPU_ARM_ARCH})
        set(GGML_CPU_ARM_ARCH $ENV{GGML_CPU_ARM_ARCH} CACHE STRING "" FORCE)
    endif()
    cmake_language(DEFER CALL inferna_adjust_llama)
endif()
