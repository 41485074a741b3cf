# The target polc_llvm: LLVM's x86-64 and AArch64 back ends and lld, all linked statically.
find_program(POLC_LLVM_CONFIG NAMES llvm-config-19)
if(NOT POLC_LLVM_CONFIG)
  message(FATAL_ERROR "LLVM 19 was not found; on Debian, install llvm-19-dev and liblld-19-dev")
endif()

function(llvm_config out_words)
  execute_process(COMMAND ${POLC_LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE text
                  COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(words UNIX_COMMAND "${text}")
  set(${out_words} ${words} PARENT_SCOPE)
endfunction()

function(find_archive name debian_package)
  find_library(POLC_ARCHIVE_${name} lib${name}.a HINTS ${llvm_libdir})
  if(NOT POLC_ARCHIVE_${name})
    message(FATAL_ERROR "lib${name}.a was not found; on Debian, install ${debian_package}")
  endif()
  target_link_libraries(polc_llvm INTERFACE ${POLC_ARCHIVE_${name}})
endfunction()

llvm_config(llvm_includedir --includedir)
llvm_config(llvm_libdir --libdir)
llvm_config(llvm_bindir --bindir)

add_library(polc_llvm INTERFACE)
target_include_directories(polc_llvm SYSTEM INTERFACE ${llvm_includedir})
find_archive(LLVMCore llvm-19-dev)
find_archive(lldELF liblld-19-dev)
find_archive(lldCommon liblld-19-dev)
find_archive(z zlib1g-dev)
find_archive(zstd libzstd-dev)
llvm_config(llvm_archives --link-static --libfiles x86 aarch64 passes lto option)
list(FILTER llvm_archives EXCLUDE REGEX Polly) # artifact/lld.cpp stands in for it.
target_link_libraries(polc_llvm INTERFACE ${llvm_archives})

# install_licences(DESTINATION folder ...): those of what is linked in, as Debian has them.
function(install_licences)
  foreach(package llvm-19-dev libzstd-dev zlib1g-dev)
    install(FILES /usr/share/doc/${package}/copyright RENAME ${package}.txt OPTIONAL ${ARGN})
  endforeach()
endfunction()

# lld takes these archives in any order, in a tenth of the time of GNU ld. A program at a fixed
# address starts without relocating LLVM's tables.
target_link_options(polc_llvm INTERFACE -B${llvm_bindir} -fuse-ld=lld -no-pie -static-libstdc++
                    -static-libgcc LINKER:--gc-sections,--as-needed,--discard-all)

# lld sets up every back end that LLVM was built with. The others would triple polc's size.
llvm_config(unused_targets --targets-built)
list(REMOVE_ITEM unused_targets X86 AArch64)
foreach(target ${unused_targets})
  foreach(part TargetInfo Target TargetMC AsmPrinter AsmParser)
    target_link_options(polc_llvm INTERFACE
                        LINKER:--defsym=LLVMInitialize${target}${part}=skip_llvm_target)
  endforeach()
endforeach()
