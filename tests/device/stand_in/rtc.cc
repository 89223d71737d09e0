/* The calls of NVRTC and hipRTC. compiler.py does their work. */
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <string>
#include <vector>

namespace {

constexpr int NOT_COMPILED = 6;

struct Program { std::string source, log, image; };

/* Reads a file and deletes it. */
std::string taken(const std::string &path)
{
  std::string content;
  if (FILE *file = fopen(path.c_str(), "re")) {
    char part[4096];
    while (const size_t bytes = fread(part, 1, sizeof part, file))
      content.append(part, bytes);
    fclose(file);
  }
  unlink(path.c_str());
  return content;
}

int compile(const char *vendor, Program *program, int count, const char **flags)
{
  std::string folder = std::string(getenv("TMPDIR") ?: "/tmp") + "/stand-in-XXXXXX";
  if (!mkdtemp(folder.data()))
    return NOT_COMPILED;
  const std::string source = folder + "/kernel.c", log = folder + "/log";
  FILE *file = fopen(source.c_str(), "we");
  fputs(program->source.c_str(), file);
  fclose(file);

  std::vector<const char *> words = {getenv("STAND_IN_PYTHON"), getenv("STAND_IN_COMPILER"), vendor, folder.c_str()};
  words.insert(words.end(), flags, flags + count);
  words.push_back(nullptr);
  posix_spawn_file_actions_t to_log;
  posix_spawn_file_actions_init(&to_log);
  posix_spawn_file_actions_addopen(&to_log, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&to_log, STDOUT_FILENO, STDERR_FILENO);
  pid_t child;
  int status = -1;
  if (!posix_spawn(&child, words[0], &to_log, nullptr, (char **)words.data(), environ))
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  posix_spawn_file_actions_destroy(&to_log);

  program->log = taken(log), program->image = taken(folder + "/image");
  unlink(source.c_str());
  rmdir(folder.c_str());
  return status ? NOT_COMPILED : 0;
}

}

/* Versions are part of the cache's keys. This one keeps the stand-in's images apart from a card's. */
#define CALLS(rtc, vendor, Image) \
  int rtc##Version(int *major, int *minor) { return *major = 13, *minor = SOURCES_DIGEST, 0; } \
  int rtc##CreateProgram(Program **made, const char *source) { return *made = new Program{source, {}, {}}, 0; } \
  int rtc##CompileProgram(Program *program, int count, const char **flags) { return compile(vendor, program, count, flags); } \
  int rtc##GetProgramLogSize(Program *program, size_t *bytes) { return *bytes = program->log.size() + 1, 0; } \
  int rtc##GetProgramLog(Program *program, char *log) { return strcpy(log, program->log.c_str()), 0; } \
  int rtc##Get##Image##Size(Program *program, size_t *bytes) { return *bytes = program->image.size(), 0; } \
  int rtc##Get##Image(Program *program, char *image) { return program->image.copy(image, std::string::npos), 0; } \
  int rtc##DestroyProgram(Program **program) { return delete *program, *program = nullptr, 0; }

extern "C" {
CALLS(nvrtc, "cuda", CUBIN)
CALLS(hiprtc, "hip", Code)
}
