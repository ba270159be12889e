// Stands in for NVRTC. Its images hold the source itself, which the fake driver compiles.
#include <cstring>
#include <string>
#include <string_view>

namespace {

struct Program {
  std::string source;
  /// Such as "sm_90a" or "compute_90".
  std::string architecture;
  std::string log;

  std::string cubin() const { return "// " + architecture + "\n" + source; }
  std::string ptx() const {
    return "// compute" + architecture.substr(architecture.find('_')) + "\n" + source;
  }
};

int measure(const std::string& text, size_t* size) { return *size = text.size() + 1, 0; }
int copy(const std::string& text, char* to) { return memcpy(to, text.c_str(), text.size() + 1), 0; }

}  // namespace

extern "C" {

int nvrtcVersion(int* major, int* minor) { return *major = 13, *minor = 0, 0; }

int nvrtcCreateProgram(Program** program, const char* source, const char* name, int header_count,
                       const char** headers, const char** header_names) {
  return *program = new Program{source}, 0;
}
int nvrtcDestroyProgram(Program** program) { return delete *program, 0; }

int nvrtcCompileProgram(Program* program, int count, const char** options) {
  constexpr std::string_view kChoice = "--gpu-architecture=";
  for (int i = 0; i < count; ++i) {
    if (std::string_view(options[i]).starts_with(kChoice))
      program->architecture = options[i] + kChoice.size();
  }
  if (program->architecture != "sm_81") return 0;
  constexpr int kInvalidOption = 5;
  program->log = "there is no such GPU\n";
  return kInvalidOption;
}

int nvrtcGetProgramLogSize(Program* program, size_t* size) { return measure(program->log, size); }
int nvrtcGetProgramLog(Program* program, char* to) { return copy(program->log, to); }
int nvrtcGetCUBINSize(Program* program, size_t* size) { return measure(program->cubin(), size); }
int nvrtcGetCUBIN(Program* program, char* to) { return copy(program->cubin(), to); }
int nvrtcGetPTXSize(Program* program, size_t* size) { return measure(program->ptx(), size); }
int nvrtcGetPTX(Program* program, char* to) { return copy(program->ptx(), to); }

}  // extern "C"
